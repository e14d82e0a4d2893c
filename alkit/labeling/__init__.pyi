from .database import Image as Image, Pick as Pick
from .importing import Taught as Taught
from .project import Project as Project
