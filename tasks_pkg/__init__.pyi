# This lists the public names, for type checkers and for __init__.py, which loads them on first use.
# Keep each import on one line.

from tasks_pkg.client.batch import Batch as Batch
from tasks_pkg.client.callbacks import Event as Event
from tasks_pkg.client.job import Job as Job
from tasks_pkg.client.pool import Pool as Pool
from tasks_pkg.client.shards import Shard as Shard
from tasks_pkg.client.shards import Shards as Shards
from tasks_pkg.model.errors import FileUnavailable as FileUnavailable
from tasks_pkg.model.errors import InvalidInput as InvalidInput
from tasks_pkg.model.errors import JobFailed as JobFailed
from tasks_pkg.model.errors import JobNotFound as JobNotFound
from tasks_pkg.model.errors import JobStopped as JobStopped
from tasks_pkg.model.errors import JobyardError as JobyardError
from tasks_pkg.model.errors import NewerFormat as NewerFormat
from tasks_pkg.model.errors import NotFound as NotFound
from tasks_pkg.model.errors import PoolFull as PoolFull
from tasks_pkg.model.errors import PoolUnreachable as PoolUnreachable
from tasks_pkg.model.errors import ShardsFailed as ShardsFailed
from tasks_pkg.model.errors import WrongState as WrongState
from tasks_pkg.model.states import Cause as Cause
from tasks_pkg.model.states import Status as Status
from tasks_pkg.model.sweeps.distributions import log_uniform as log_uniform
from tasks_pkg.model.sweeps.distributions import uniform as uniform
from tasks_pkg.model.sweeps.points import Point as Point
from tasks_pkg.model.sweeps.points import random_points as random_points
from tasks_pkg.runtime.current import StopRequested as StopRequested
from tasks_pkg.runtime.current import current_job as current_job
