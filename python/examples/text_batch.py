"""The model and the text that the examples of curvature run on."""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import Tensor
from transformers import AutoTokenizer


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--text", type=Path, help="by default, Python's language reference")
    parser.add_argument("--batch", type=int, default=4, help="how many of its longest paragraphs")
    parser.add_argument("--length", type=int, default=64, help="the most tokens of each")
    parser.add_argument("--parameters", default="", help="a regular expression; by default, all")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")


def read_batch(options: argparse.Namespace) -> dict[str, Tensor]:
    text = options.text.read_text() if options.text else "\n\n".join(topics.values())
    paragraphs = [" ".join(each.split()) for each in text.split("\n\n") if len(each.split()) > 1]
    if not paragraphs:
        raise SystemExit(f"{options.text} holds no text")
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    longest = sorted(paragraphs, key=len)[-options.batch :]
    encoded = tokenizer(longest, padding=True, truncation=True, max_length=options.length)
    batch = {key: torch.tensor(value, device=options.device) for key, value in encoded.items()}
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return batch
