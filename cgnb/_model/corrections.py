from .calibration import Corrections as Corrections
