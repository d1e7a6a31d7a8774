"""torch's private names and ways. Each use says what becomes of it on a version that lacks the name."""

import contextlib
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from types import FrameType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.autograd import profiler as _profiler
from torch.utils import _python_dispatch, _pytree

modes: Any = _python_dispatch
profiler: Any = _profiler
# Attributes of those two, which the native code reads too.
DISPATCH_MODE_FLAG = "_is_in_torch_dispatch_mode"
PROFILER_FLAG = "_is_profiler_enabled"
increment_versions: Callable[[Iterable[torch.Tensor]], None] = torch._C._increment_version
is_jit_tracing: Callable[[], bool] = torch._C._is_tracing
Future: Any = torch._C.Future
set_grad_enabled = torch._C._set_grad_enabled

# A build without torch.distributed has none of these, and no use for them.
c10d: Any = getattr(torch._C, "_distributed_c10d", None)
distributed_c10d: Any = getattr(torch.distributed, "distributed_c10d", None)
if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store as Store
else:
    Store = getattr(c10d, "Store", None)
wait_tensor_covers_eager_calls: Callable[[], bool] = getattr(
    c10d, "_allow_inflight_collective_as_graph_input", lambda: False
)


def is_profiling() -> bool:
    return bool(getattr(profiler, PROFILER_FLAG))


def is_in_dispatch_mode() -> bool:
    return bool(getattr(modes, DISPATCH_MODE_FLAG))


def is_state_plain() -> bool:
    """Whether operators do on this thread what they do on a new one, but for the mode of gradients."""
    return not (
        torch._C._is_any_autocast_enabled()
        or torch.is_inference_mode_enabled()
        or torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
    )


def is_making_a_graph() -> bool:
    """Under make_fx or export, outside the operators that they record."""
    if not is_in_dispatch_mode():
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


def is_below_autograd() -> bool:
    """Inside an operator, which looks after its own gradient."""
    return torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality)


def is_debug_level_detail() -> bool:
    return bool(c10d.get_debug_level() == c10d.DebugLevel.DETAIL)


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def viewed_tensor(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def is_zero_without_memory(tensor: torch.Tensor) -> bool:
    return tensor._is_zerotensor()


def has_hook(tensor: torch.Tensor, hook: object) -> bool:
    return hook in (tensor._backward_hooks or {}).values()


def storage_key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def register_work(tensor: torch.Tensor, work: object) -> None:
    c10d._register_work(tensor, work)


def wait_tensor(tensor: torch.Tensor) -> None:
    torch.ops._c10d_functional.wait_tensor(tensor)


def locals_of(function: str) -> dict[str, Any]:
    """The variables of the nearest caller of that name, or none."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_name != function:
        frame = frame.f_back
    return dict(frame.f_locals) if frame.f_code.co_name == function else {}


class GroupRequest(NamedTuple):
    """What torch does not tell a backend of the group that it is making. What is unknown is None."""

    timeout: Any
    world_ranks: Any
    backends: Any
    group: Any
    device: Any
    backend_type: Any
    name: Any
    description: Any
    enable_reconfigure: Any
    bound_device: Any


def request_for_group() -> GroupRequest:
    names = "timeout", "global_ranks_in_group", "backend_config", "pg", "device", "backend_type"
    more = "group_name", "group_desc", "enable_reconfigure", "device_id"
    return GroupRequest(*map(locals_of("_new_process_group_helper").get, (*names, *more)))


def register_backend(group: Any, device: torch.device, kind: object, backend: object) -> None:
    group._register_backend(device, kind, backend)


def set_default_backend(group: Any, kind: object) -> None:
    group._set_default_backend(kind)


def backends_of(group: Any) -> list[Any]:
    return [group._get_backend(device) for device in group._device_types]


def methods_that_give_backends() -> tuple[Callable[..., None], Callable[..., None]]:
    return c10d.ProcessGroup._register_backend, c10d.ProcessGroup._set_default_backend


def replace_methods_that_give_backends(register: object, set_default: object) -> None:
    c10d.ProcessGroup._register_backend, c10d.ProcessGroup._set_default_backend = register, set_default


@functools.cache
def can_subclass_backend() -> bool:
    """True from torch 2.14."""
    try:
        type("Probe", (c10d.Backend,), {})(0, 1)
    except TypeError:
        return False
    return True


def backend_options(timeout: object) -> Any:
    """Older versions of torch never ask for it from C++, and `split_group` could not copy their own class."""
    if can_subclass_backend():
        return c10d.Backend.Options("tutti", timeout)
    return SimpleNamespace(backend="tutti", _timeout=timeout)


def timeout_in(options: Any) -> Any:
    return getattr(options, "_timeout", None)


def set_timeout_in(options: Any, timeout: object) -> None:
    options._timeout = timeout


def renumber_group(group: object, world_ranks: Sequence[int]) -> None:
    """torch keeps the members of the groups that it has made, and does not expect them to change."""
    known = distributed_c10d._world.pg_group_ranks
    if group in known:
        known[group] = {world_rank: rank for rank, world_rank in enumerate(world_ranks)}


def name_group(group: Any, name: str, description: str) -> None:
    group._set_group_name(name)
    group._set_group_desc(description)


def abort_and_forget_subgroups() -> None:
    """torch names groups by counting them, which begins anew."""
    world = distributed_c10d._world
    for group in [group for group in world.pg_names if group is not world.default_pg]:
        distributed_c10d._abort_process_group(group)
    world.group_count = 1


def forget_compiled_code() -> None:
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def wrap_registering_of_hooks(in_python: Callable[[Any], Any], built_in: Callable[[Any], Any]) -> None:
    """The first gets a function that takes DDP's reducer, and the second a method of DDP."""
    module: Any = torch.distributed
    model: Any = torch.nn.parallel.DistributedDataParallel
    module._register_comm_hook = in_python(module._register_comm_hook)
    model._register_builtin_comm_hook = built_in(model._register_builtin_comm_hook)


def wrap_in_c10d(name: str, wrap: Callable[[Any], Any]) -> None:
    """For a function of `distributed_c10d`. A torch that lacks it has no need of the wrapper."""
    if hasattr(distributed_c10d, name):
        setattr(distributed_c10d, name, wrap(getattr(distributed_c10d, name)))


def is_in_final_callbacks() -> bool:
    """Of a backward pass, if this thread is in one."""
    return torch._C._current_autograd_node() is None


def at_end_of_backward(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def outermost_frame_in_backward() -> FrameType:
    """That of the function which the autograd engine has called."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_back.f_code.co_name != "_engine_run_backward":
        frame = frame.f_back
    return frame


# The profiler.

name_given_to_calls: Callable[[], str] = getattr(c10d, "_get_comm_profiling_name", lambda: "")


def begin_range(name: str, tensors: Iterable[torch.Tensor]) -> Callable[[], object]:
    """Returns what ends the range. Any thread may call that, once, while the profiler runs."""
    end = Future([])
    with _python_dispatch._disable_current_modes():
        handle = torch._C._autograd._record_function_with_args_enter(name, *tensors)
        torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(handle, end)
    return functools.partial(end.set_result, None)


def before_profiler_stops(action: Callable[[], None]) -> None:
    stop = profiler._disable_profiler

    def act_and_stop() -> Any:
        action()
        return stop()

    profiler._disable_profiler = act_and_stop


def hide_from_compiler(kind: type) -> None:
    """Keeps torch.compile out of the backend's methods, which DDP calls from within compiled regions."""
    for name, method in list(vars(kind).items()):
        if not inspect.isfunction(method):
            continue
        try:
            frames = torch._C._dynamo.eval_frame
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(method.__code__, frames._FrameExecStrategy(skip, skip))
        except (AttributeError, TypeError):
            # The public way costs a microsecond a call, and seconds to import.
            setattr(kind, name, torch.compiler.disable(method))


def wrap_collect_all(wrap: Callable[[Any], Any]) -> None:
    torch._C._collect_all = wrap(torch._C._collect_all)


# Storage. Holding a storage outlasts `set_` and a new `.data`, but resizing it frees its memory. So while
# calls use it, a second storage owns the memory, and the first only points there and cannot be resized.

_CAN_SWAP = hasattr(torch.UntypedStorage, "_swap_data_ptr_")
_owners: dict[int, tuple[Any, int]] = {}
"""By storage: the owner of its memory, and the number of calls that use it."""
_owners_lock = threading.RLock()
os.register_at_fork(
    before=_owners_lock.acquire,
    after_in_parent=_owners_lock.release,
    after_in_child=_owners_lock._at_fork_reinit,  # type: ignore[attr-defined]
)


def hold_storage(tensor: torch.Tensor) -> Callable[[], object]:
    """Returns what ends the hold. Call that once."""
    storage: Any = tensor.untyped_storage()
    key = storage._cdata
    with _owners_lock:
        if key in _owners:
            owner, users = _owners[key]
        elif _CAN_SWAP and storage.resizable():
            owner = torch._C._construct_storage_from_data_pointer(
                storage.data_ptr(), storage.device, storage.nbytes()
            )
            users = 0
        else:
            return lambda: storage
        _owners[key] = owner, users + 1
        if users == 0:
            storage._swap_data_ptr_(owner)
    return functools.partial(_release_storage, storage)


def _release_storage(storage: Any) -> None:
    key = storage._cdata
    with _owners_lock:
        owner, users = _owners[key]
        if users > 1:
            _owners[key] = owner, users - 1
            return
        # `share_memory_` may have given it other memory meanwhile.
        if storage.data_ptr() == owner.data_ptr():
            storage._swap_data_ptr_(owner)
        del _owners[key]


# Work. What passes through torch's dispatcher comes back in a wrapper that forwards only `wait` and
# `get_future`. So the class's other methods are made to find ours, by a `get_future` that only reveals it.


class _Search(threading.local):
    found: list[object] | None = None


_search = _Search()


def reveal_if_sought(work: object) -> bool:
    if _search.found is None:
        return False
    _search.found.append(work)
    return True


@functools.cache
def prepare_dispatcher() -> object:
    """For groups whose calls pass through it, from torch 2.14. The cache keeps the result alive."""
    _forward_wrapped_works()
    library = torch.library.Library("c10d", "IMPL")
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("c10d::") and name != "c10d::check_for_nan":
            short = name.removeprefix("c10d::")
            for key in (torch._C.DispatchKey.Conjugate, torch._C.DispatchKey.Negative):
                if not torch._C._dispatch_has_kernel_for_dispatch_key(name, key):
                    kernel = functools.partial(_pass_view, getattr(torch.ops.c10d, short).default, key)
                    library.impl(short, kernel, key.name, with_keyset=True)
    return library


def _pass_view(operator: Any, key: Any, keys: Any, *arguments: Any, **named: Any) -> Any:
    """torch would give the backend a copy of a conjugate or negative view, and so lose what it writes."""
    group = c10d.ProcessGroup.unbox(next(each for each in arguments if isinstance(each, torch.ScriptObject)))
    sample = next(each for each in _pytree.tree_leaves(arguments) if isinstance(each, torch.Tensor))
    if group._get_backend(sample.device).name() == "tutti":
        return operator.redispatch(keys.remove(key), *arguments, **named)
    plain = _pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.resolve_conj().resolve_neg(), arguments)
    return operator(*plain, **named)


def _forward_wrapped_works() -> None:
    plain = c10d.Work
    get_future = plain.get_future

    def inner(work: object) -> object | None:
        found: list[object] = []
        _search.found = found
        try:
            # Some works of other backends have no future.
            with contextlib.suppress(RuntimeError):
                get_future(work)
        finally:
            _search.found = None
        return found[0] if found else None

    def forwarding(name: str, method: Callable[..., object]) -> Callable[..., object]:
        def forward(work: object) -> object:
            ours = inner(work) if type(work) is plain else None
            return method(work) if ours is None else getattr(ours, name)()

        # pybind11 goes by the caller's name to see that a subclass asks for the inherited method.
        forward.__code__ = forward.__code__.replace(co_name=name)
        return functools.wraps(method)(forward)

    for name in (
        *("is_completed", "is_success", "exception", "result"),
        *("source_rank", "_source_rank", "synchronize", "get_future"),
        *("_get_op_type", "_get_sequence_number", "_get_duration", "block_current_stream"),
    ):
        if hasattr(plain, name):
            setattr(plain, name, forwarding(name, getattr(plain, name)))
    if hasattr(plain, "timeout"):
        own_timeout = plain.timeout.fget
        plain.timeout = property(lambda work: getattr(inner(work), "timeout", None) or own_timeout(work))
