from .confusion import Confusion as Confusion
from .confusion import confusion_matrix as confusion_matrix
from .labels import accuracy as accuracy
from .labels import matched_accuracy as matched_accuracy
from .labels import mean_iou as mean_iou
