"""The cells that `--layers` can name. Importing one registers its kind."""

from rwlm.nn.cells.dense import RNN, Dense
from rwlm.nn.cells.gru import GRU, GRUBefore
from rwlm.nn.cells.history import History
from rwlm.nn.cells.lstm import LSTM, PeepholeLSTM

__all__ = ["GRU", "LSTM", "RNN", "Dense", "GRUBefore", "History", "PeepholeLSTM"]
