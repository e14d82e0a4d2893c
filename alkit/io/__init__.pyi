from . import console as console
from .files import atomic as atomic, cache_folder as cache_folder, existing as existing
from .pickles import read_pickle as read_pickle
from .tables import read_csv as read_csv, read_text as read_text, write_csv as write_csv
