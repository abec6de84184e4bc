import os

# Tests run in one process per core, where a spinning OpenMP thread takes another test's core.
# OpenMP reads this when torch is imported, and subprocesses inherit it.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

import torch

torch.set_num_threads(1)
