from .pipeline import InputPipeline as InputPipeline
