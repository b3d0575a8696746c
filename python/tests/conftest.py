from typing import Any

import pytest
import torch

from support import MODEL, needs_gpu


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param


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
