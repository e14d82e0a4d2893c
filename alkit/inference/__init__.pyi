from .onnx_export import export_onnx as export_onnx
from .saved_model import Classifier as Classifier, load_model as load_model
