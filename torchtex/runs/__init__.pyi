from .describing import Features as Features
from .detecting import Boundaries as Boundaries
from .measuring import Measure as Measure
from .run import Report as Report
from .run import process_files as process_files
from .segmenting import Cluster as Cluster
from .segmenting import Segment as Segment
