"""Prints the digests of what researchers pass and call, as a script whose classes are its own.

Every value depends on the number in the first argument. The second is the release's hashing module.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import json
import runpy
import sys
import typing

import attrs
import flax.linen
import flax.nnx
import jax
import lightning
import numba
import numpy as np
import omegaconf
import pydantic
import torch
from sklearn import ensemble, feature_extraction, linear_model, pipeline, preprocessing, svm
from torch import nn

from tasks_pkg.cache.hashing import fingerprint

K = int(sys.argv[1])
T = typing.TypeVar("T")
torch.manual_seed(K)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.norm = nn.Linear(2, 2), nn.LayerNorm(2)

    def forward(self, x):
        return self.norm(self.hidden(x))


class Lit(lightning.LightningModule):
    def __init__(self, depth):
        super().__init__()
        self.save_hyperparameters()


class Dense(flax.linen.Module):
    width: int

    @flax.linen.compact
    def __call__(self, x):
        return flax.linen.Dense(self.width)(x)


class Mode(enum.Enum):
    FAST = 1


class Inner(pydantic.BaseModel):
    rate: int = pydantic.Field(5, gt=K)


class Config(pydantic.BaseModel, typing.Generic[T]):
    depth: T
    mode: Mode = Mode.FAST
    next: "Config | None" = None
    tags: list[str] = pydantic.Field(default_factory=list)

    @pydantic.field_validator("tags")
    @classmethod
    def keep(cls, tags):
        return tags


@attrs.frozen
class Frozen:
    depth: int = attrs.field(validator=attrs.validators.gt(0))


@dataclasses.dataclass
class Plain:
    depth: int
    activation: typing.Callable = nn.functional.relu

    @functools.cached_property
    def twice(self):
        return 2 * self.depth


def scale(x):
    return x * K


def typed(x: T) -> T:
    return x * K


def local_model():
    started = object()

    class Local(pydantic.BaseModel):
        depth: int

    return started and Local(depth=K)


def trained_optimizer():
    net = Net()
    optimizer = torch.optim.Adam(net.parameters())
    net(torch.ones(2)).sum().backward()
    optimizer.step()
    return optimizer


def fitted(estimator):
    rows = np.random.RandomState(K).rand(30, 3)
    return estimator.fit(rows, rows[:, 0] > 0.5)


compiled = numba.njit(scale)
layers = [("first", nn.Linear(1, 1)), ("second", nn.Tanh())]
VALUES = {
    "tensor": torch.ones(3) * K,
    "empty tensor": torch.ones(0, K),
    "scalar tensor": torch.tensor(K),
    "bfloat16": torch.ones(3, dtype=torch.bfloat16) * K,
    "conjugate": (torch.ones(2) * 1j * K).conj(),
    "sparse": (torch.eye(3) * K).to_sparse(),
    "storage": (torch.ones(3) * K).untyped_storage(),
    "meta tensor": torch.empty(K, device="meta"),
    "generator": torch.Generator().manual_seed(K),
    "state dict": Net().state_dict(),
    "module": Net(),
    "lazy module": nn.LazyLinear(K),
    "activation": nn.LeakyReLU(K),
    "named layers": nn.Sequential(collections.OrderedDict(layers)),
    "compiled module": torch.compile(Net()),
    "optimizer": trained_optimizer(),
    "loader": torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(3))),
    "lightning": Lit(K),
    "no_grad": torch.no_grad()(scale),
    "torch.compile": torch.compile(scale),
    "not compiled": torch.compiler.disable(scale),
    "jax array": jax.numpy.ones(3) * K,
    "jax key": jax.random.key(K),
    "jax.jit": jax.jit(jax.grad(scale)),
    "jax.checkpoint": jax.checkpoint(scale),
    "flax": Dense(K),
    "nnx": flax.nnx.Linear(2, 2, rngs=flax.nnx.Rngs(K)),
    "pydantic": Config[int](depth=K),
    "pydantic class": Inner,
    "local pydantic": local_model(),
    "type adapter": pydantic.TypeAdapter(list[Inner]),
    "attrs": Frozen(K),
    "dataclass": Plain(K),
    "type variable": typed,
    "omegaconf": omegaconf.OmegaConf.create({"a": K, "b": {"c": "${a}"}}).b,
    "forest": fitted(ensemble.RandomForestClassifier(3, random_state=0)),
    "boosting": fitted(ensemble.HistGradientBoostingClassifier(min_samples_leaf=2, random_state=0)),
    "svm": fitted(svm.SVC(random_state=0)),
    "pipeline": fitted(
        pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
    ),
    "tfidf": feature_extraction.text.TfidfVectorizer().fit(["aa bb", f"cc{K}"]),
    "njit": compiled,
    "vectorize": numba.vectorize(scale),
    "vectorize over njit": numba.vectorize(lambda x: compiled(x)),
    "lru_cache": functools.cache(scale),
}


def fingerprints():
    return {
        name: fingerprint(value, lambda _: None, with_code=True) for name, value in VALUES.items()
    }


def digests_of_release():
    release, digests = runpy.run_path(sys.argv[2]), {}
    for name, value in VALUES.items():
        with contextlib.suppress(release["Unhashable"]):
            digests[name] = release["digest"](value)
    return digests


if __name__ == "__main__":
    printed = {"release": digests_of_release(), "fresh": fingerprints()}
    compiled(1), VALUES["module"](torch.ones(2)), VALUES["omegaconf"].c, Config.__signature__
    VALUES["tfidf"].transform(["aa"]), VALUES["jax.jit"](1.0), Config[str](depth="a").model_dump()
    print(json.dumps(printed | {"used": fingerprints()}))
