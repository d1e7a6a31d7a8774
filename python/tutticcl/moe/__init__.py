"""Moves the tokens of a mixture of experts between ranks.

Create an `Exchange` on all ranks. Its `dispatch` sends each token to the ranks of the experts that the token
has chosen, and returns a `Batch`. Run your experts on the batch's rows, and call `combine` to get the
weighted sum for each token.
"""

from ._batch import Batch
from ._exchange import CombineOptions, DispatchOptions, Exchange, Layout
from ._pending import Pending

__all__ = ["Batch", "CombineOptions", "DispatchOptions", "Exchange", "Layout", "Pending"]
