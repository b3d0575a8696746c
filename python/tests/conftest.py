import re
from pathlib import Path
from typing import Any

import pytest
import torch

import pto_tile
from support import MODEL, needs_gpu

# What PyTorch 2.4 lacks, and the tests that need it. 2.11 has it all.
NEEDS_RECENT_PYTORCH = {
    "float8 in DLPack": r"test_products.*(scale|accumulating|mistakes)|test_scaled_products",
    "an export of captured tensors": r"test_every_option_at_every_order.*exported",
    "forward mode through a checkpoint": "test_a_tangled_model",
    "a view of saved tensors' hooks": "test_an_in_place_backward_tells_autograd",
    "sparse arguments of a custom operator": r"test_an_unusable_array_is_named\[sparse",
    "a compiled all_gather into views": "test_two_gloo_ranks_match_one_process",
    "what the examples extra asks for": "test_spectrum|test_gauss_newton_agrees",
}
# This imports DTensor, which 2.4 keeps private.
collect_ignore = ["test_sharded_tensors.py"] if torch.__version__ < "2.5" else []


def pytest_runtest_setup(item: pytest.Item) -> None:
    if torch.__version__ < "2.11":
        for lack, tests in NEEDS_RECENT_PYTORCH.items():
            if re.search(tests, item.nodeid):
                pytest.skip(f"PyTorch {torch.__version__} may lack {lack}")


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="session")
def loaded() -> Any:
    return pto_tile.load(Path(__file__).with_name("kernels.cpp"))


@pytest.fixture(scope="session")
def pretrained() -> tuple[Any, dict[str, torch.Tensor]]:
    """A language model, and a padded batch of text for it."""
    transformers = pytest.importorskip("transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    except OSError as error:
        pytest.skip(f"{MODEL} could not be loaded: {str(error).splitlines()[0]}")
    tokenizer.pad_token = tokenizer.eos_token
    texts = [
        "The curvature of a loss says how large a step an optimiser can safely take.",
        "Short rows are padded.",
        "A softmax turns scores into probabilities.",
    ]
    batch = dict(tokenizer(texts, padding=True, return_tensors="pt"))
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return model.eval(), batch
