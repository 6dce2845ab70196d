"""The cells that `--layers` can name. Importing one registers its kind."""

from rwlm.nn.cells.attention import AGRU, AUGRU, AUGRUCode
from rwlm.nn.cells.dense import RNN, Dense
from rwlm.nn.cells.gru import GRU, ChainerGRU, GRUBefore
from rwlm.nn.cells.history import History
from rwlm.nn.cells.lstm import LSTM, PeepholeLSTM
from rwlm.nn.cells.mogrifier import Mogrifier

__all__ = [
    "AGRU",
    "AUGRU",
    "GRU",
    "LSTM",
    "RNN",
    "AUGRUCode",
    "ChainerGRU",
    "Dense",
    "GRUBefore",
    "History",
    "Mogrifier",
    "PeepholeLSTM",
]
