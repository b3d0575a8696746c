"""Runs a function on several ranks, on loopback."""

import datetime
import multiprocessing
import os

import torch
from torch import distributed


def start(rank, size, transport, store, work, device):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    timeout = datetime.timedelta(minutes=2)
    distributed.init_process_group(transport, f"file://{store}", timeout, size, rank)
    work(rank, device)
    distributed.destroy_process_group()


def spawn(size, transport, folder, work, device):
    # Every rank of every test is a fork of one process, so these slow imports happen once.
    multiprocessing.set_forkserver_preload(["pytest", "torch._dynamo", "pto_tile"])
    arguments = (size, transport, folder / "store", work, device)
    torch.multiprocessing.start_processes(start, arguments, size, start_method="forkserver")
