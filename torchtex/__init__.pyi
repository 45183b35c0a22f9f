from .files.images import read_image as read_image
from .files.images import read_mask as read_mask
from .labelling.expansion import alpha_expansion as alpha_expansion
from .labelling.expansion import potts_energy as potts_energy
