from .api.arguments import (
    Plugins as Plugins,
    RecordingOptions as RecordingOptions,
    TableOptions as TableOptions,
)
from .api.catalogue import list_bundled as list_bundled, schema as schema
from .api.detection import detect as detect
from .api.fitting import fit as fit
from .api.homes import disaggregate as disaggregate, train as train
from .api.live import check_rig as check_rig, init_rig as init_rig, monitor as monitor
from .api.models import show as show
from .api.reading import read as read
from .api.scenarios import load as load, run as run, run_async as run_async
from .api.simulation import simulate as simulate
from .api.stress import stress as stress
from .api.suites import compare as compare, run_suite as run_suite
from .api.sweep import sweep as sweep
from .api.teaching import teach as teach
from .errors import (
    ActorError as ActorError,
    HilError as HilError,
    InputError as InputError,
    PluginError as PluginError,
    RigError as RigError,
)
from .experiments.stress.limits import Limits as Limits
from .experiments.stress.search import Finding as Finding, Stress as Stress
from .experiments.sweep.result import (
    Combination as Combination,
    MeanEstimate as MeanEstimate,
    Sweep as Sweep,
    SweepRun as SweepRun,
)
from .fitting.goodness_of_fit import Figures as Figures, StageFit as StageFit
from .fitting.model_file import FittedModel as FittedModel
from .formats.home_model import StoredHome as StoredHome
from .formats.labels import Label as Label
from .formats.meters.split import Split as Split
from .formats.waveforms.arrays import Recording as Recording
from .formats.waveforms.inspection import Summary as Summary
from .messages import (
    Block as Block,
    Calibration as Calibration,
    Candidate as Candidate,
    Cycles as Cycles,
    Edge as Edge,
    Estimate as Estimate,
    Event as Event,
    Events as Events,
    Frame as Frame,
    Gap as Gap,
    Notice as Notice,
    Outage as Outage,
    Readings as Readings,
    Samples as Samples,
    Statistic as Statistic,
    StreamInfo as StreamInfo,
    TimeSpan as TimeSpan,
    TrueEdge as TrueEdge,
    TrueEdges as TrueEdges,
    Truth as Truth,
    Usage as Usage,
    Window as Window,
)
from .nilm.homes.fingerprint import Fingerprint as Fingerprint
from .nilm.homes.household import Household as Household
from .nilm.homes.loads import Load as Load
from .nilm.identify.evidence import Evidence as Evidence
from .nilm.identify.library import Example as Example, Library as Library
from .nilm.identify.windows import Windows as Windows
from .pipeline.methods import HomeModel as HomeModel
from .protocols import (
    Detector as Detector,
    Disaggregator as Disaggregator,
    Filter as Filter,
    Identifier as Identifier,
    Method as Method,
    Sink as Sink,
    StoredMethod as StoredMethod,
)
from .rig.check import RigCheck as RigCheck, SwitchCheck as SwitchCheck, WatchdogProof as WatchdogProof
from .rig.guard import NotOffError as NotOffError
from .rig.output.check import OutputCheck as OutputCheck, OutputLoop as OutputLoop
from .rig.probes import Measurement as Measurement
from .runs.profile import ModelProfile as ModelProfile, StageProfile as StageProfile
from .scenario.loading import Scenario as Scenario
from .scoring.comparison import Comparison as Comparison, Problem as Problem, Regression as Regression
from .scoring.energy import Energy as Energy, UsageScore as UsageScore, UsageScores as UsageScores
from .scoring.folders import FolderDetection as FolderDetection, NamedRecording as NamedRecording
from .scoring.homes import (
    Disaggregation as Disaggregation,
    SubmeterComparison as SubmeterComparison,
    Survey as Survey,
    Training as Training,
)
from .scoring.matching import Match as Match, Matching as Matching
from .scoring.metrics import Check as Check, Limit as Limit
from .scoring.mistakes import Excerpt as Excerpt
from .scoring.outcomes import Outcome as Outcome
from .scoring.paired import Change as Change
from .scoring.provenance import Algorithm as Algorithm, Provenance as Provenance
from .scoring.result import (
    Detection as Detection,
    Loop as Loop,
    Result as Result,
    RigFacts as RigFacts,
    Score as Score,
    Teaching as Teaching,
    TeachResult as TeachResult,
    Trace as Trace,
    Traces as Traces,
)
from .scoring.stored import StoredResult as StoredResult
from .scoring.suite import Suite as Suite
from .sim.model import ApplianceModel as ApplianceModel
from .sinks.simulated import SimulatedRecording as SimulatedRecording
from .sinks.totals import Consumption as Consumption, Status as Status, Update as Update
from .tabular import Tabular as Tabular, TimeStyle as TimeStyle
from .wall_clock import WallClock as WallClock
