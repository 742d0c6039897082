from hierarchy._model import *
from hierarchy._images import to_grey
from hierarchy._encode import encode
from hierarchy._dictionary import learn_dictionary
from hierarchy._units import *
from hierarchy._patches import sample_patches
from hierarchy._preprocess import equalise, resize
