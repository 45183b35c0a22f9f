from .files.images import read_image as read_image
from .files.images import read_mask as read_mask
