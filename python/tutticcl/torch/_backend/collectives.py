"""The methods by which torch communicates, under the names of all its versions."""

import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.distributed import Work, default_pg_timeout

from ..._arrays.arguments import equal_counts
from ..._arrays.autograd import link_to_inputs, note_write, refuse_tracing, warn_in_backward
from ..._arrays.torch_private import c10d
from ..._comm.calls import Calls
from ..._errors import InvalidArgumentError
from .issuer import Issuer, Job
from .options import only_list, only_tensor, operator_of, options_from, root_in
from .sparse import require_sum, sparse_all_reduce


class Collectives:
    """Shared by the two classes that torch can be given. Ranks are counted within the group."""

    _issuer: Issuer

    def allreduce(self, tensors: Any, opts: Any = None, *more: Any, **named: Any) -> Work:
        """Reduces one tensor over all ranks, in place. A sparse tensor can only be summed."""
        if type(opts) is not c10d.AllreduceOptions:
            opts = options_from(c10d.AllreduceOptions, opts, *more, **named)
        tensor, op = only_tensor(tensors), operator_of(opts)
        if tensor.is_sparse:
            require_sum(op)
            refuse_tracing()
            note_write(tensor, is_read_too=True)
            return self._issuer.collective(opts, [tensor], sparse_all_reduce, tensor)
        return self._issuer.collective(opts, [tensor], Calls.all_reduce, tensor, None, op)

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work:
        """Reduces each of the tensors over all ranks, in place."""
        opts = opts or c10d.AllreduceCoalescedOptions()
        return self._coalesced(opts, Calls.all_reduce, tensors, tensors, operator_of(opts))

    def broadcast(self, tensors: Any, *more: Any, **named: Any) -> Work:
        """Copies the root's tensor into the tensor of every other rank."""
        opts, tensor = options_from(c10d.BroadcastOptions, *more, **named), only_tensor(tensors)
        warn_in_backward(tensor)
        root = root_in(opts)
        source, target = (tensor, None) if root == self._issuer.comm.rank else (None, tensor)
        return self._issuer.collective(opts, [tensor], Calls.broadcast, source, target, root)

    def reduce(self, tensors: Any, *more: Any, **named: Any) -> Work:
        """Reduces one tensor over all ranks into the root's tensor."""
        opts, tensor = options_from(c10d.ReduceOptions, *more, **named), only_tensor(tensors)
        warn_in_backward(tensor)
        return self._issuer.collective(
            opts, [tensor], Calls.reduce, tensor, None, operator_of(opts), root_in(opts)
        )

    def allgather(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        """Gathers each rank's tensor into a list on every rank. The tensors may differ in size."""
        opts, outputs = options_from(c10d.AllgatherOptions, *more, **named), only_list(output_tensors)
        return self._issuer.collective(opts, outputs, Calls.all_gather, only_tensor(input_tensors), outputs)

    def allgather_coalesced(
        self, output_lists: Sequence[Sequence[Tensor]], input_list: Sequence[Tensor], opts: Any = None
    ) -> Work:
        """Gathers several tensors from each rank. `output_lists[r]` receives the tensors of rank `r`."""
        return self.all_gather_single_coalesced(list(zip(*output_lists, strict=True)), input_list, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        """Gathers each rank's `input` into the equal parts of `output` on every rank."""
        if input.requires_grad:
            link_to_inputs([output], [input])
        return self._issuer.collective(
            opts or c10d.AllgatherOptions(), [output], Calls.all_gather, input, output
        )

    def all_gather_single_coalesced(
        self, outputs: Sequence[Any], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        """Runs `all_gather_single` on each pair of an output and an input."""
        return self._coalesced(opts or c10d.AllgatherOptions(), Calls.all_gather, inputs, outputs)

    def gather(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        """Gathers each rank's tensor into a list on the root. The tensors may differ in size."""
        opts, outputs = options_from(c10d.GatherOptions, *more, **named), only_list(output_tensors)
        return self._issuer.collective(
            opts, outputs, Calls.gather, only_tensor(input_tensors), outputs, opts.rootRank
        )

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        """Gathers each rank's `input` into the equal parts of the root's `output`."""
        opts = opts or c10d.GatherOptions()
        return self._issuer.collective(opts, [output], Calls.gather, input, output, opts.rootRank)

    def scatter(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        """Copies tensor `r` of the root's list to rank `r`. The tensors may differ in size."""
        opts, output = options_from(c10d.ScatterOptions, *more, **named), only_tensor(output_tensors)
        warn_in_backward(output)
        return self._issuer.collective(
            opts, [output], Calls.scatter, only_list(input_tensors), output, opts.rootRank
        )

    def reduce_scatter(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        """Reduces tensor `r` of every rank's list into the output of rank `r`."""
        opts = options_from(c10d.ReduceScatterOptions, *more, **named)
        return self.reduce_scatter_single(only_tensor(output_tensors), only_list(input_tensors), opts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor | list[Tensor], opts: Any = None) -> Work:
        """Reduces part `r` of every rank's `input` into `output` on rank `r`."""
        opts = opts or c10d.ReduceScatterOptions()
        if isinstance(input, list) or input.requires_grad:
            link_to_inputs([output], input if isinstance(input, list) else [input])
        return self._issuer.collective(opts, [output], Calls.reduce_scatter, input, output, operator_of(opts))

    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        """Runs `reduce_scatter_single` on each pair of an output and an input."""
        opts = opts or c10d.ReduceScatterOptions()
        return self._coalesced(opts, Calls.reduce_scatter, inputs, outputs, operator_of(opts))

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int] | None,
        input_split_sizes: Sequence[int] | None,
        *more: Any,
        **named: Any,
    ) -> Work:
        """Copies part `j` of `input` on rank `i` into part `i` of `output` on rank `j`.

        The split sizes count rows. Without them, the parts are equal.
        """
        # Ranks whose splits happen to be equal may leave them out, so all take the uneven form.
        ranks = self._issuer.comm.size
        counts = list(input_split_sizes or ()) or equal_counts(input, ranks)
        out_counts = list(output_split_sizes or ()) or equal_counts(output, ranks)

        def all_to_all(calls: Calls[Any], input: Tensor) -> Any:
            return calls.all_to_all(input, output, counts=counts, out_counts=out_counts)

        return self._issuer.collective(
            options_from(c10d.AllToAllOptions, *more, **named), [output], all_to_all, input
        )

    def alltoall(
        self, output_tensors: Sequence[Tensor], input_tensors: Sequence[Tensor], opts: Any = None
    ) -> Work:
        """Copies input tensor `j` of rank `i` into output tensor `i` of rank `j`."""
        outputs = list(output_tensors)
        link_to_inputs(outputs, input_tensors)
        return self._issuer.collective(
            opts or c10d.AllToAllOptions(), outputs, Calls.all_to_all, list(input_tensors), outputs
        )

    def barrier(self, *more: Any, **named: Any) -> Work:
        """Completes once all ranks have called it."""
        refuse_tracing()
        return self._issuer.collective(options_from(c10d.BarrierOptions, *more, **named), [], Calls.barrier)

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """Waits in a barrier that has its own timeout.

        If the timeout expires, the error names all absent ranks, and does so on every waiting rank.
        `wait_all_ranks` therefore has no effect.
        """
        limit = options_from(c10d.BarrierOptions, timeout).timeout
        # torch gives its own default if the caller has given none.
        is_left_out = limit == default_pg_timeout and self._issuer.follows_variable
        self.barrier(opts=options_from(c10d.BarrierOptions, None if is_left_out else limit)).wait()

    def send(self, tensors: Any, dstRank: int, tag: int = 0) -> Work:
        """Starts sending one tensor to `dstRank`. The tag must not be negative."""
        return self._issuer.message(only_tensor(tensors), Calls.send, dstRank, tag)

    def recv(self, tensors: Any, srcRank: int | None, tag: int = 0) -> Work:
        """Starts receiving one tensor from `srcRank`. It must have the size and type of the sent tensor."""
        return self._issuer.message(only_tensor(tensors), Calls.recv, srcRank, tag)

    def recv_anysource(self, tensors: Any, tag: int = 0) -> Work:
        """Starts receiving one tensor from any rank. `Work.source_rank` then gives the sender."""
        return self.recv(tensors, None, tag)

    def _start_coalescing(self, device: object = None) -> None:
        """Begins a batch of calls, as torch's `_coalescing_manager` does on entry.

        Point-to-point messages on CUDA tensors are held until the batch ends. All other calls start at once.
        """
        self._issuer.begin_coalescing()

    def _end_coalescing(self, device: object = None) -> Work:
        """Ends the batch, and returns one `Work` for all of its calls."""
        return self._issuer.end_coalescing(device)

    def _coalesced(
        self, opts: Any, call: Job, inputs: Sequence[Tensor], outputs: Sequence[Any], *rest: Any
    ) -> Work:
        if len(outputs) != len(inputs):
            raise InvalidArgumentError(
                f"there are {len(inputs)} inputs but {len(outputs)} outputs; give one for each"
            )
        if len({input.is_cuda for input in inputs}) > 1:
            raise InvalidArgumentError("the call has tensors on the CPU and on a GPU; move them to one side")

        def each(calls: Calls[Any], inputs: Sequence[Tensor]) -> list[Any]:
            return [call(calls, input, output, *rest) for input, output in zip(inputs, outputs, strict=True)]

        each.__name__ = call.__name__
        results = [
            tensor for output in outputs for tensor in (output if isinstance(output, tuple) else [output])
        ]
        return self._issuer.collective(opts, results, each, list(inputs))

    allreduce_sparse = allreduce
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather_into_tensor = gather_single
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
    recvAnysource = recv_anysource
    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing


COMMUNICATING = [
    name
    for name in vars(Collectives)
    if re.search("reduce|gather|scatter|broadcast|all_?to_?all|send|recv|^barrier", name)
]
"""The methods that a trace must hold."""
