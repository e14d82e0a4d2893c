from .browsing import Filter as Filter
from .class_edits import ClassEditor as ClassEditor
from .database import Image as Image, Pick as Pick
from .importing import Taught as Taught
from .predictions import Prediction as Prediction
from .project import Project as Project
from .search import Hit as Hit
