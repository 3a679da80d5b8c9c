from .api import assess as assess
from .api import build_problem as build_problem
from .api import compare_methods as compare_methods
from .api import fit as fit
from .api import inspect_gaps as inspect_gaps
from .api import predict_map as predict_map
from .api import project as project
from .api import write_map as write_map
from .core.solver import solve as solve
from .errors import InputError as InputError
from .layers.opening import open_layers as open_layers
from .layers.stack import Layers as Layers
from .models.lambdas import write_lambdas as write_lambdas
from .models.loading import load_model as load_model
from .models.maxent import Maxent as Maxent
from .notes import OpenQuestions as OpenQuestions
from .records.formats import read_swd as read_swd
from .records.occurrences import read_occurrences as read_occurrences
from .results.comparison import Comparison as Comparison
from .results.fit import FitResult as FitResult
from .results.inspection import Inspection as Inspection
from .results.projection import Projection as Projection
from .runner.run import StudyResults as StudyResults
from .runner.run import run as run

__version__: str
