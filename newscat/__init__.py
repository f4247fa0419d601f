"""newscat: a news categorizer. Names load on first use, so that importing the package costs nothing."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULE_PATHS = {
    "Archive": "newscat.archive",
    "LinksFile": "newscat.training.wikipedia.link_source",
    "Model": "newscat.model.model",
    "NewsClassifier": "newscat.estimator",
    "NewsTransformer": "newscat.estimator",
    "NewscatError": "newscat.exceptions",
    "TrainOptions": "newscat.training.options",
    "Tree": "newscat.taxonomy.tree",
    "Verdict": "newscat.types",
    "Wikipedia": "newscat.training.wikipedia.client",
    "add_wikipedia_keywords": "newscat.training.wikipedia.link_crawler",
    "apply_corrections": "newscat.evaluation.corrections",
    "audit": "newscat.evaluation.audit",
    "bootstrap": "newscat.training.weak_supervision.bootstrap",
    "classify_file": "newscat.parallel.bulk_scoring",
    "evaluate": "newscat.evaluation.evaluator",
    "load": "newscat.model.model",
    "review": "newscat.evaluation.review",
    "train": "newscat.training.api",
}
__all__ = list(_MODULE_PATHS)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_PATHS:
        raise AttributeError(f"module 'newscat' has no attribute '{name}'")
    return getattr(import_module(_MODULE_PATHS[name]), name)


def __dir__() -> list[str]:
    return __all__
