from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Interface(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    GYMNASIUM: _ClassVar[Interface]
    PARALLEL: _ClassVar[Interface]
    AEC: _ClassVar[Interface]
GYMNASIUM: Interface
PARALLEL: Interface
AEC: Interface

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Server(_message.Message):
    __slots__ = ("protocol_version", "release", "environments", "cpus", "sessions", "envs", "workers", "capabilities", "debug", "snapshots", "core", "instance_id", "private_version", "max_message_bytes")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENTS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    ENVS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    DEBUG_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    CORE_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_ID_FIELD_NUMBER: _ClassVar[int]
    PRIVATE_VERSION_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    release: str
    environments: _containers.RepeatedCompositeFieldContainer[Environment]
    cpus: int
    sessions: Usage
    envs: Usage
    workers: Usage
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    debug: bool
    snapshots: Usage
    core: str
    instance_id: str
    private_version: int
    max_message_bytes: int
    def __init__(self, protocol_version: _Optional[int] = ..., release: _Optional[str] = ..., environments: _Optional[_Iterable[_Union[Environment, _Mapping]]] = ..., cpus: _Optional[int] = ..., sessions: _Optional[_Union[Usage, _Mapping]] = ..., envs: _Optional[_Union[Usage, _Mapping]] = ..., workers: _Optional[_Union[Usage, _Mapping]] = ..., capabilities: _Optional[_Iterable[str]] = ..., debug: bool = ..., snapshots: _Optional[_Union[Usage, _Mapping]] = ..., core: _Optional[str] = ..., instance_id: _Optional[str] = ..., private_version: _Optional[int] = ..., max_message_bytes: _Optional[int] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("used", "limit")
    USED_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    used: int
    limit: int
    def __init__(self, used: _Optional[int] = ..., limit: _Optional[int] = ...) -> None: ...

class Environment(_message.Message):
    __slots__ = ("name", "observation_space", "action_space", "metadata", "render_mode", "spec", "wrappers", "source", "render_modes", "native_autoreset", "interface", "reward_space", "allowed_kwargs", "takes_env_index", "python", "shareable", "core", "warnings", "policies")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_SPACE_FIELD_NUMBER: _ClassVar[int]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODE_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    WRAPPERS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODES_FIELD_NUMBER: _ClassVar[int]
    NATIVE_AUTORESET_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    REWARD_SPACE_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_KWARGS_FIELD_NUMBER: _ClassVar[int]
    TAKES_ENV_INDEX_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    SHAREABLE_FIELD_NUMBER: _ClassVar[int]
    CORE_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    name: str
    observation_space: Space
    action_space: Space
    metadata: bytes
    render_mode: str
    spec: Spec
    wrappers: _containers.RepeatedScalarFieldContainer[str]
    source: Source
    render_modes: _containers.RepeatedScalarFieldContainer[str]
    native_autoreset: Vector.Autoreset
    interface: Interface
    reward_space: Space
    allowed_kwargs: _containers.RepeatedScalarFieldContainer[str]
    takes_env_index: bool
    python: str
    shareable: bool
    core: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    policies: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., observation_space: _Optional[_Union[Space, _Mapping]] = ..., action_space: _Optional[_Union[Space, _Mapping]] = ..., metadata: _Optional[bytes] = ..., render_mode: _Optional[str] = ..., spec: _Optional[_Union[Spec, _Mapping]] = ..., wrappers: _Optional[_Iterable[str]] = ..., source: _Optional[_Union[Source, _Mapping]] = ..., render_modes: _Optional[_Iterable[str]] = ..., native_autoreset: _Optional[_Union[Vector.Autoreset, str]] = ..., interface: _Optional[_Union[Interface, str]] = ..., reward_space: _Optional[_Union[Space, _Mapping]] = ..., allowed_kwargs: _Optional[_Iterable[str]] = ..., takes_env_index: bool = ..., python: _Optional[str] = ..., shareable: bool = ..., core: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., policies: _Optional[_Iterable[str]] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("spec", "kwargs", "wrappers", "preset", "preset_options", "isolate", "native_vector")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    KWARGS_FIELD_NUMBER: _ClassVar[int]
    WRAPPERS_FIELD_NUMBER: _ClassVar[int]
    PRESET_FIELD_NUMBER: _ClassVar[int]
    PRESET_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    ISOLATE_FIELD_NUMBER: _ClassVar[int]
    NATIVE_VECTOR_FIELD_NUMBER: _ClassVar[int]
    spec: str
    kwargs: _containers.RepeatedScalarFieldContainer[str]
    wrappers: _containers.RepeatedScalarFieldContainer[str]
    preset: str
    preset_options: _containers.RepeatedScalarFieldContainer[str]
    isolate: bool
    native_vector: bool
    def __init__(self, spec: _Optional[str] = ..., kwargs: _Optional[_Iterable[str]] = ..., wrappers: _Optional[_Iterable[str]] = ..., preset: _Optional[str] = ..., preset_options: _Optional[_Iterable[str]] = ..., isolate: bool = ..., native_vector: bool = ...) -> None: ...

class Spec(_message.Message):
    __slots__ = ("id", "reward_threshold", "max_episode_steps", "nondeterministic")
    ID_FIELD_NUMBER: _ClassVar[int]
    REWARD_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MAX_EPISODE_STEPS_FIELD_NUMBER: _ClassVar[int]
    NONDETERMINISTIC_FIELD_NUMBER: _ClassVar[int]
    id: str
    reward_threshold: float
    max_episode_steps: int
    nondeterministic: bool
    def __init__(self, id: _Optional[str] = ..., reward_threshold: _Optional[float] = ..., max_episode_steps: _Optional[int] = ..., nondeterministic: bool = ...) -> None: ...

class Space(_message.Message):
    __slots__ = ("box", "discrete", "multi_discrete", "multi_binary", "text", "tuple", "dict", "sequence", "graph", "one_of", "opaque")
    class Box(_message.Message):
        __slots__ = ("dtype", "shape", "low", "high", "bounded_below", "bounded_above")
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        BOUNDED_BELOW_FIELD_NUMBER: _ClassVar[int]
        BOUNDED_ABOVE_FIELD_NUMBER: _ClassVar[int]
        dtype: str
        shape: _containers.RepeatedScalarFieldContainer[int]
        low: bytes
        high: bytes
        bounded_below: bytes
        bounded_above: bytes
        def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., low: _Optional[bytes] = ..., high: _Optional[bytes] = ..., bounded_below: _Optional[bytes] = ..., bounded_above: _Optional[bytes] = ...) -> None: ...
    class Discrete(_message.Message):
        __slots__ = ("dtype", "n", "start")
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        N_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        dtype: str
        n: int
        start: int
        def __init__(self, dtype: _Optional[str] = ..., n: _Optional[int] = ..., start: _Optional[int] = ...) -> None: ...
    class MultiDiscrete(_message.Message):
        __slots__ = ("dtype", "shape", "nvec", "start")
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        NVEC_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        dtype: str
        shape: _containers.RepeatedScalarFieldContainer[int]
        nvec: bytes
        start: bytes
        def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., nvec: _Optional[bytes] = ..., start: _Optional[bytes] = ...) -> None: ...
    class MultiBinary(_message.Message):
        __slots__ = ("shape", "flat")
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        FLAT_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        flat: bool
        def __init__(self, shape: _Optional[_Iterable[int]] = ..., flat: bool = ...) -> None: ...
    class Text(_message.Message):
        __slots__ = ("min_length", "max_length", "characters")
        MIN_LENGTH_FIELD_NUMBER: _ClassVar[int]
        MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
        CHARACTERS_FIELD_NUMBER: _ClassVar[int]
        min_length: int
        max_length: int
        characters: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, min_length: _Optional[int] = ..., max_length: _Optional[int] = ..., characters: _Optional[_Iterable[int]] = ...) -> None: ...
    class Spaces(_message.Message):
        __slots__ = ("spaces",)
        SPACES_FIELD_NUMBER: _ClassVar[int]
        spaces: _containers.RepeatedCompositeFieldContainer[Space]
        def __init__(self, spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...
    class Dict(_message.Message):
        __slots__ = ("entries",)
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.RepeatedCompositeFieldContainer[Space.Entry]
        def __init__(self, entries: _Optional[_Iterable[_Union[Space.Entry, _Mapping]]] = ...) -> None: ...
    class Entry(_message.Message):
        __slots__ = ("name", "packed_key", "space")
        NAME_FIELD_NUMBER: _ClassVar[int]
        PACKED_KEY_FIELD_NUMBER: _ClassVar[int]
        SPACE_FIELD_NUMBER: _ClassVar[int]
        name: str
        packed_key: bytes
        space: Space
        def __init__(self, name: _Optional[str] = ..., packed_key: _Optional[bytes] = ..., space: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...
    class Sequence(_message.Message):
        __slots__ = ("feature", "stack")
        FEATURE_FIELD_NUMBER: _ClassVar[int]
        STACK_FIELD_NUMBER: _ClassVar[int]
        feature: Space
        stack: bool
        def __init__(self, feature: _Optional[_Union[Space, _Mapping]] = ..., stack: bool = ...) -> None: ...
    class Graph(_message.Message):
        __slots__ = ("node", "edge")
        NODE_FIELD_NUMBER: _ClassVar[int]
        EDGE_FIELD_NUMBER: _ClassVar[int]
        node: Space
        edge: Space
        def __init__(self, node: _Optional[_Union[Space, _Mapping]] = ..., edge: _Optional[_Union[Space, _Mapping]] = ...) -> None: ...
    class Opaque(_message.Message):
        __slots__ = ("class_name", "description")
        CLASS_NAME_FIELD_NUMBER: _ClassVar[int]
        DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
        class_name: str
        description: str
        def __init__(self, class_name: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...
    BOX_FIELD_NUMBER: _ClassVar[int]
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_BINARY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    OPAQUE_FIELD_NUMBER: _ClassVar[int]
    box: Space.Box
    discrete: Space.Discrete
    multi_discrete: Space.MultiDiscrete
    multi_binary: Space.MultiBinary
    text: Space.Text
    tuple: Space.Spaces
    dict: Space.Dict
    sequence: Space.Sequence
    graph: Space.Graph
    one_of: Space.Spaces
    opaque: Space.Opaque
    def __init__(self, box: _Optional[_Union[Space.Box, _Mapping]] = ..., discrete: _Optional[_Union[Space.Discrete, _Mapping]] = ..., multi_discrete: _Optional[_Union[Space.MultiDiscrete, _Mapping]] = ..., multi_binary: _Optional[_Union[Space.MultiBinary, _Mapping]] = ..., text: _Optional[_Union[Space.Text, _Mapping]] = ..., tuple: _Optional[_Union[Space.Spaces, _Mapping]] = ..., dict: _Optional[_Union[Space.Dict, _Mapping]] = ..., sequence: _Optional[_Union[Space.Sequence, _Mapping]] = ..., graph: _Optional[_Union[Space.Graph, _Mapping]] = ..., one_of: _Optional[_Union[Space.Spaces, _Mapping]] = ..., opaque: _Optional[_Union[Space.Opaque, _Mapping]] = ...) -> None: ...

class Layout(_message.Message):
    __slots__ = ("action_size", "actions", "result_size", "observations", "rewards", "terminated", "truncated")
    ACTION_SIZE_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    RESULT_SIZE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    TERMINATED_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    action_size: int
    actions: _containers.RepeatedCompositeFieldContainer[Slot]
    result_size: int
    observations: _containers.RepeatedCompositeFieldContainer[Slot]
    rewards: Slot
    terminated: Slot
    truncated: Slot
    def __init__(self, action_size: _Optional[int] = ..., actions: _Optional[_Iterable[_Union[Slot, _Mapping]]] = ..., result_size: _Optional[int] = ..., observations: _Optional[_Iterable[_Union[Slot, _Mapping]]] = ..., rewards: _Optional[_Union[Slot, _Mapping]] = ..., terminated: _Optional[_Union[Slot, _Mapping]] = ..., truncated: _Optional[_Union[Slot, _Mapping]] = ...) -> None: ...

class Slot(_message.Message):
    __slots__ = ("dtype", "shape", "offset", "tag_offset")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    TAG_OFFSET_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    offset: int
    tag_offset: int
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., tag_offset: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("data", "side")
    DATA_FIELD_NUMBER: _ClassVar[int]
    SIDE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    side: bytes
    def __init__(self, data: _Optional[bytes] = ..., side: _Optional[bytes] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("open", "commands", "stop_worker", "restart_worker", "lock_step", "packets", "use_socket", "leave_socket", "take_snapshot", "restore", "envelopes")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    STOP_WORKER_FIELD_NUMBER: _ClassVar[int]
    RESTART_WORKER_FIELD_NUMBER: _ClassVar[int]
    LOCK_STEP_FIELD_NUMBER: _ClassVar[int]
    PACKETS_FIELD_NUMBER: _ClassVar[int]
    USE_SOCKET_FIELD_NUMBER: _ClassVar[int]
    LEAVE_SOCKET_FIELD_NUMBER: _ClassVar[int]
    TAKE_SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    RESTORE_FIELD_NUMBER: _ClassVar[int]
    ENVELOPES_FIELD_NUMBER: _ClassVar[int]
    open: Open
    commands: Commands
    stop_worker: int
    restart_worker: int
    lock_step: bytes
    packets: bytes
    use_socket: bool
    leave_socket: int
    take_snapshot: TakeSnapshot
    restore: Snapshot
    envelopes: _containers.RepeatedCompositeFieldContainer[Envelope]
    def __init__(self, open: _Optional[_Union[Open, _Mapping]] = ..., commands: _Optional[_Union[Commands, _Mapping]] = ..., stop_worker: _Optional[int] = ..., restart_worker: _Optional[int] = ..., lock_step: _Optional[bytes] = ..., packets: _Optional[bytes] = ..., use_socket: bool = ..., leave_socket: _Optional[int] = ..., take_snapshot: _Optional[_Union[TakeSnapshot, _Mapping]] = ..., restore: _Optional[_Union[Snapshot, _Mapping]] = ..., envelopes: _Optional[_Iterable[_Union[Envelope, _Mapping]]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("opened", "results", "restarted", "failure", "lock_step", "packets", "left_socket", "snapshot", "restored", "piece", "sides", "envelopes")
    OPENED_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    RESTARTED_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    LOCK_STEP_FIELD_NUMBER: _ClassVar[int]
    PACKETS_FIELD_NUMBER: _ClassVar[int]
    LEFT_SOCKET_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    RESTORED_FIELD_NUMBER: _ClassVar[int]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    SIDES_FIELD_NUMBER: _ClassVar[int]
    ENVELOPES_FIELD_NUMBER: _ClassVar[int]
    opened: Opened
    results: Results
    restarted: Worker
    failure: Failure
    lock_step: bytes
    packets: bytes
    left_socket: int
    snapshot: Snapshot
    restored: Restored
    piece: bytes
    sides: _containers.RepeatedScalarFieldContainer[bytes]
    envelopes: _containers.RepeatedCompositeFieldContainer[Envelope]
    def __init__(self, opened: _Optional[_Union[Opened, _Mapping]] = ..., results: _Optional[_Union[Results, _Mapping]] = ..., restarted: _Optional[_Union[Worker, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., lock_step: _Optional[bytes] = ..., packets: _Optional[bytes] = ..., left_socket: _Optional[int] = ..., snapshot: _Optional[_Union[Snapshot, _Mapping]] = ..., restored: _Optional[_Union[Restored, _Mapping]] = ..., piece: _Optional[bytes] = ..., sides: _Optional[_Iterable[bytes]] = ..., envelopes: _Optional[_Iterable[_Union[Envelope, _Mapping]]] = ...) -> None: ...

class Envelope(_message.Message):
    __slots__ = ("session", "open", "message", "finish", "cancel", "release_snapshot", "ended")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    RELEASE_SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    session: int
    open: Open
    message: bytes
    finish: bool
    cancel: bool
    release_snapshot: bytes
    ended: str
    def __init__(self, session: _Optional[int] = ..., open: _Optional[_Union[Open, _Mapping]] = ..., message: _Optional[bytes] = ..., finish: bool = ..., cancel: bool = ..., release_snapshot: _Optional[bytes] = ..., ended: _Optional[str] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("protocol_version", "env", "vector", "render_mode", "timeout_seconds", "env_kwargs", "interface", "clone_of", "piece_bytes", "own_client", "mirrors_journals", "multiplexed", "is_evaluation")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ENV_KWARGS_FIELD_NUMBER: _ClassVar[int]
    INTERFACE_FIELD_NUMBER: _ClassVar[int]
    CLONE_OF_FIELD_NUMBER: _ClassVar[int]
    PIECE_BYTES_FIELD_NUMBER: _ClassVar[int]
    OWN_CLIENT_FIELD_NUMBER: _ClassVar[int]
    MIRRORS_JOURNALS_FIELD_NUMBER: _ClassVar[int]
    MULTIPLEXED_FIELD_NUMBER: _ClassVar[int]
    IS_EVALUATION_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    env: str
    vector: Vector
    render_mode: str
    timeout_seconds: float
    env_kwargs: _containers.RepeatedCompositeFieldContainer[Kwargs]
    interface: Interface
    clone_of: Snapshot
    piece_bytes: int
    own_client: bool
    mirrors_journals: bool
    multiplexed: bool
    is_evaluation: bool
    def __init__(self, protocol_version: _Optional[int] = ..., env: _Optional[str] = ..., vector: _Optional[_Union[Vector, _Mapping]] = ..., render_mode: _Optional[str] = ..., timeout_seconds: _Optional[float] = ..., env_kwargs: _Optional[_Iterable[_Union[Kwargs, _Mapping]]] = ..., interface: _Optional[_Union[Interface, str]] = ..., clone_of: _Optional[_Union[Snapshot, _Mapping]] = ..., piece_bytes: _Optional[int] = ..., own_client: bool = ..., mirrors_journals: bool = ..., multiplexed: bool = ..., is_evaluation: bool = ...) -> None: ...

class Kwargs(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, bytes]
    def __init__(self, values: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Vector(_message.Message):
    __slots__ = ("num_envs", "workers", "autoreset", "first_env", "worker_sizes", "vector_rewards")
    class Autoreset(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NEXT_STEP: _ClassVar[Vector.Autoreset]
        SAME_STEP: _ClassVar[Vector.Autoreset]
        DISABLED: _ClassVar[Vector.Autoreset]
    NEXT_STEP: Vector.Autoreset
    SAME_STEP: Vector.Autoreset
    DISABLED: Vector.Autoreset
    NUM_ENVS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    AUTORESET_FIELD_NUMBER: _ClassVar[int]
    FIRST_ENV_FIELD_NUMBER: _ClassVar[int]
    WORKER_SIZES_FIELD_NUMBER: _ClassVar[int]
    VECTOR_REWARDS_FIELD_NUMBER: _ClassVar[int]
    num_envs: int
    workers: int
    autoreset: Vector.Autoreset
    first_env: int
    worker_sizes: _containers.RepeatedScalarFieldContainer[int]
    vector_rewards: bool
    def __init__(self, num_envs: _Optional[int] = ..., workers: _Optional[int] = ..., autoreset: _Optional[_Union[Vector.Autoreset, str]] = ..., first_env: _Optional[int] = ..., worker_sizes: _Optional[_Iterable[int]] = ..., vector_rewards: bool = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("session_id", "environment", "workers", "max_message_bytes", "layout", "step_ticket")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    STEP_TICKET_FIELD_NUMBER: _ClassVar[int]
    session_id: int
    environment: Environment
    workers: _containers.RepeatedCompositeFieldContainer[Worker]
    max_message_bytes: int
    layout: Layout
    step_ticket: StepTicket
    def __init__(self, session_id: _Optional[int] = ..., environment: _Optional[_Union[Environment, _Mapping]] = ..., workers: _Optional[_Iterable[_Union[Worker, _Mapping]]] = ..., max_message_bytes: _Optional[int] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., step_ticket: _Optional[_Union[StepTicket, _Mapping]] = ...) -> None: ...

class Worker(_message.Message):
    __slots__ = ("first_env", "num_envs", "layout", "pid", "ticket")
    FIRST_ENV_FIELD_NUMBER: _ClassVar[int]
    NUM_ENVS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    first_env: int
    num_envs: int
    layout: Layout
    pid: int
    ticket: Ticket
    def __init__(self, first_env: _Optional[int] = ..., num_envs: _Optional[int] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., pid: _Optional[int] = ..., ticket: _Optional[_Union[Ticket, _Mapping]] = ...) -> None: ...

class Ticket(_message.Message):
    __slots__ = ("listener", "key")
    LISTENER_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    listener: str
    key: bytes
    def __init__(self, listener: _Optional[str] = ..., key: _Optional[bytes] = ...) -> None: ...

class StepTicket(_message.Message):
    __slots__ = ("port", "name", "proof", "key")
    PORT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROOF_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    port: int
    name: bytes
    proof: bytes
    key: bytes
    def __init__(self, port: _Optional[int] = ..., name: _Optional[bytes] = ..., proof: _Optional[bytes] = ..., key: _Optional[bytes] = ...) -> None: ...

class Commands(_message.Message):
    __slots__ = ("commands", "first_ready")
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    FIRST_READY_FIELD_NUMBER: _ClassVar[int]
    commands: _containers.RepeatedCompositeFieldContainer[Command]
    first_ready: bool
    def __init__(self, commands: _Optional[_Iterable[_Union[Command, _Mapping]]] = ..., first_ready: bool = ...) -> None: ...

class Results(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("worker", "step", "reset", "render", "attribute", "recover", "close", "look", "agent_query", "excerpt")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    RENDER_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    RECOVER_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    LOOK_FIELD_NUMBER: _ClassVar[int]
    AGENT_QUERY_FIELD_NUMBER: _ClassVar[int]
    EXCERPT_FIELD_NUMBER: _ClassVar[int]
    worker: int
    step: Frame
    reset: Reset
    render: Render
    attribute: Attribute
    recover: Recover
    close: Close
    look: Look
    agent_query: AgentQuery
    excerpt: Excerpt
    def __init__(self, worker: _Optional[int] = ..., step: _Optional[_Union[Frame, _Mapping]] = ..., reset: _Optional[_Union[Reset, _Mapping]] = ..., render: _Optional[_Union[Render, _Mapping]] = ..., attribute: _Optional[_Union[Attribute, _Mapping]] = ..., recover: _Optional[_Union[Recover, _Mapping]] = ..., close: _Optional[_Union[Close, _Mapping]] = ..., look: _Optional[_Union[Look, _Mapping]] = ..., agent_query: _Optional[_Union[AgentQuery, _Mapping]] = ..., excerpt: _Optional[_Union[Excerpt, _Mapping]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("worker", "frame", "values", "failure", "view", "reshaped", "warnings", "journal_news")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    RESHAPED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_NEWS_FIELD_NUMBER: _ClassVar[int]
    worker: int
    frame: Frame
    values: bytes
    failure: Failure
    view: View
    reshaped: Reshaped
    warnings: _containers.RepeatedScalarFieldContainer[str]
    journal_news: bytes
    def __init__(self, worker: _Optional[int] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ..., values: _Optional[bytes] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., view: _Optional[_Union[View, _Mapping]] = ..., reshaped: _Optional[_Union[Reshaped, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ..., journal_news: _Optional[bytes] = ...) -> None: ...

class Reshaped(_message.Message):
    __slots__ = ("observation_space", "action_space", "layout")
    OBSERVATION_SPACE_FIELD_NUMBER: _ClassVar[int]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    observation_space: Space
    action_space: Space
    layout: Layout
    def __init__(self, observation_space: _Optional[_Union[Space, _Mapping]] = ..., action_space: _Optional[_Union[Space, _Mapping]] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ...) -> None: ...

class Reset(_message.Message):
    __slots__ = ("rows", "seeds", "options")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedScalarFieldContainer[int]
    seeds: bytes
    options: bytes
    def __init__(self, rows: _Optional[_Iterable[int]] = ..., seeds: _Optional[bytes] = ..., options: _Optional[bytes] = ...) -> None: ...

class Render(_message.Message):
    __slots__ = ("rows",)
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, rows: _Optional[_Iterable[int]] = ...) -> None: ...

class Excerpt(_message.Message):
    __slots__ = ("rows",)
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, rows: _Optional[_Iterable[int]] = ...) -> None: ...

class Attribute(_message.Message):
    __slots__ = ("rows", "name", "verb", "arguments")
    class Verb(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        GET: _ClassVar[Attribute.Verb]
        CALL: _ClassVar[Attribute.Verb]
        SET: _ClassVar[Attribute.Verb]
        INSPECT: _ClassVar[Attribute.Verb]
    GET: Attribute.Verb
    CALL: Attribute.Verb
    SET: Attribute.Verb
    INSPECT: Attribute.Verb
    ROWS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERB_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedScalarFieldContainer[int]
    name: str
    verb: Attribute.Verb
    arguments: bytes
    def __init__(self, rows: _Optional[_Iterable[int]] = ..., name: _Optional[str] = ..., verb: _Optional[_Union[Attribute.Verb, str]] = ..., arguments: _Optional[bytes] = ...) -> None: ...

class AgentQuery(_message.Message):
    __slots__ = ("method", "agent")
    class Method(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OBSERVE: _ClassVar[AgentQuery.Method]
        STATE: _ClassVar[AgentQuery.Method]
        OBSERVATION_SPACE: _ClassVar[AgentQuery.Method]
        ACTION_SPACE: _ClassVar[AgentQuery.Method]
        ATTRIBUTES: _ClassVar[AgentQuery.Method]
    OBSERVE: AgentQuery.Method
    STATE: AgentQuery.Method
    OBSERVATION_SPACE: AgentQuery.Method
    ACTION_SPACE: AgentQuery.Method
    ATTRIBUTES: AgentQuery.Method
    METHOD_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    method: AgentQuery.Method
    agent: bytes
    def __init__(self, method: _Optional[_Union[AgentQuery.Method, str]] = ..., agent: _Optional[bytes] = ...) -> None: ...

class Recover(_message.Message):
    __slots__ = ("cause", "observations", "seeds", "restarts", "ended")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    cause: str
    observations: bytes
    seeds: bytes
    restarts: int
    ended: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, cause: _Optional[str] = ..., observations: _Optional[bytes] = ..., seeds: _Optional[bytes] = ..., restarts: _Optional[int] = ..., ended: _Optional[_Iterable[int]] = ...) -> None: ...

class Close(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Failure(_message.Message):
    __slots__ = ("kind", "message", "env_index", "traceback", "exception", "step", "tape", "signal", "recording", "serial")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REFUSED: _ClassVar[Failure.Kind]
        NO_ATTRIBUTE: _ClassVar[Failure.Kind]
        RAISED: _ClassVar[Failure.Kind]
        CRASHED: _ClassVar[Failure.Kind]
        TIMED_OUT: _ClassVar[Failure.Kind]
        DIFFERED: _ClassVar[Failure.Kind]
    REFUSED: Failure.Kind
    NO_ATTRIBUTE: Failure.Kind
    RAISED: Failure.Kind
    CRASHED: Failure.Kind
    TIMED_OUT: Failure.Kind
    DIFFERED: Failure.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ENV_INDEX_FIELD_NUMBER: _ClassVar[int]
    TRACEBACK_FIELD_NUMBER: _ClassVar[int]
    EXCEPTION_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    TAPE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    RECORDING_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    kind: Failure.Kind
    message: str
    env_index: int
    traceback: str
    exception: bytes
    step: int
    tape: bytes
    signal: int
    recording: bytes
    serial: int
    def __init__(self, kind: _Optional[_Union[Failure.Kind, str]] = ..., message: _Optional[str] = ..., env_index: _Optional[int] = ..., traceback: _Optional[str] = ..., exception: _Optional[bytes] = ..., step: _Optional[int] = ..., tape: _Optional[bytes] = ..., signal: _Optional[int] = ..., recording: _Optional[bytes] = ..., serial: _Optional[int] = ...) -> None: ...

class TakeSnapshot(_message.Message):
    __slots__ = ("for_clone",)
    FOR_CLONE_FIELD_NUMBER: _ClassVar[int]
    for_clone: bool
    def __init__(self, for_clone: bool = ...) -> None: ...

class Snapshot(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    def __init__(self, key: _Optional[bytes] = ...) -> None: ...

class Released(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Restored(_message.Message):
    __slots__ = ("pids", "reshaped")
    PIDS_FIELD_NUMBER: _ClassVar[int]
    RESHAPED_FIELD_NUMBER: _ClassVar[int]
    pids: _containers.RepeatedScalarFieldContainer[int]
    reshaped: Reshaped
    def __init__(self, pids: _Optional[_Iterable[int]] = ..., reshaped: _Optional[_Union[Reshaped, _Mapping]] = ...) -> None: ...

class Recording(_message.Message):
    __slots__ = ("name", "source", "env_index", "env_kwargs", "render_mode", "timeout_seconds", "failure", "events")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ENV_INDEX_FIELD_NUMBER: _ClassVar[int]
    ENV_KWARGS_FIELD_NUMBER: _ClassVar[int]
    RENDER_MODE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    source: Source
    env_index: int
    env_kwargs: Kwargs
    render_mode: str
    timeout_seconds: float
    failure: Failure
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, name: _Optional[str] = ..., source: _Optional[_Union[Source, _Mapping]] = ..., env_index: _Optional[int] = ..., env_kwargs: _Optional[_Union[Kwargs, _Mapping]] = ..., render_mode: _Optional[str] = ..., timeout_seconds: _Optional[float] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("kind", "name", "value", "digest", "raised", "is_earlier", "stands_alone")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STEP: _ClassVar[Event.Kind]
        BEGIN: _ClassVar[Event.Kind]
        RESET: _ClassVar[Event.Kind]
        AUTORESET: _ClassVar[Event.Kind]
        SET: _ClassVar[Event.Kind]
        CALL: _ClassVar[Event.Kind]
    STEP: Event.Kind
    BEGIN: Event.Kind
    RESET: Event.Kind
    AUTORESET: Event.Kind
    SET: Event.Kind
    CALL: Event.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    RAISED_FIELD_NUMBER: _ClassVar[int]
    IS_EARLIER_FIELD_NUMBER: _ClassVar[int]
    STANDS_ALONE_FIELD_NUMBER: _ClassVar[int]
    kind: Event.Kind
    name: str
    value: bytes
    digest: bytes
    raised: bool
    is_earlier: bool
    stands_alone: bool
    def __init__(self, kind: _Optional[_Union[Event.Kind, str]] = ..., name: _Optional[str] = ..., value: _Optional[bytes] = ..., digest: _Optional[bytes] = ..., raised: bool = ..., is_earlier: bool = ..., stands_alone: bool = ...) -> None: ...

class Sequence(_message.Message):
    __slots__ = ("first", "steps", "last_only", "keeps_tape", "action_rows", "action_sides", "network", "offered", "callable", "weights", "seed")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    LAST_ONLY_FIELD_NUMBER: _ClassVar[int]
    KEEPS_TAPE_FIELD_NUMBER: _ClassVar[int]
    ACTION_ROWS_FIELD_NUMBER: _ClassVar[int]
    ACTION_SIDES_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    OFFERED_FIELD_NUMBER: _ClassVar[int]
    CALLABLE_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    first: int
    steps: int
    last_only: bool
    keeps_tape: bool
    action_rows: _containers.RepeatedScalarFieldContainer[bytes]
    action_sides: _containers.RepeatedScalarFieldContainer[bytes]
    network: bytes
    offered: str
    callable: bytes
    weights: bytes
    seed: int
    def __init__(self, first: _Optional[int] = ..., steps: _Optional[int] = ..., last_only: bool = ..., keeps_tape: bool = ..., action_rows: _Optional[_Iterable[bytes]] = ..., action_sides: _Optional[_Iterable[bytes]] = ..., network: _Optional[bytes] = ..., offered: _Optional[str] = ..., callable: _Optional[bytes] = ..., weights: _Optional[bytes] = ..., seed: _Optional[int] = ...) -> None: ...

class Replay(_message.Message):
    __slots__ = ("rows", "recordings", "recover", "attributes", "serial", "journal", "hopeless")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    RECORDINGS_FIELD_NUMBER: _ClassVar[int]
    RECOVER_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_FIELD_NUMBER: _ClassVar[int]
    HOPELESS_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedScalarFieldContainer[int]
    recordings: _containers.RepeatedCompositeFieldContainer[Recording]
    recover: Recover
    attributes: _containers.RepeatedCompositeFieldContainer[Attribute]
    serial: int
    journal: bytes
    hopeless: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, rows: _Optional[_Iterable[int]] = ..., recordings: _Optional[_Iterable[_Union[Recording, _Mapping]]] = ..., recover: _Optional[_Union[Recover, _Mapping]] = ..., attributes: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., serial: _Optional[int] = ..., journal: _Optional[bytes] = ..., hopeless: _Optional[_Iterable[int]] = ...) -> None: ...

class ReplayProgress(_message.Message):
    __slots__ = ("is_made", "steps", "is_at_end", "difference", "failure", "has_finished")
    IS_MADE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    IS_AT_END_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    HAS_FINISHED_FIELD_NUMBER: _ClassVar[int]
    is_made: bool
    steps: int
    is_at_end: bool
    difference: str
    failure: Failure
    has_finished: bool
    def __init__(self, is_made: bool = ..., steps: _Optional[int] = ..., is_at_end: bool = ..., difference: _Optional[str] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., has_finished: bool = ...) -> None: ...

class Built(_message.Message):
    __slots__ = ("failure", "opened", "sources")
    class SourcesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    OPENED_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    opened: Opened
    sources: _containers.ScalarMap[str, str]
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., opened: _Optional[_Union[Opened, _Mapping]] = ..., sources: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Forked(_message.Message):
    __slots__ = ("failure", "pid", "shape")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    pid: int
    shape: Reshaped
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., pid: _Optional[int] = ..., shape: _Optional[_Union[Reshaped, _Mapping]] = ...) -> None: ...

class ListSessionsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LiveSessions(_message.Message):
    __slots__ = ("sessions",)
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[LiveSession]
    def __init__(self, sessions: _Optional[_Iterable[_Union[LiveSession, _Mapping]]] = ...) -> None: ...

class LiveSession(_message.Message):
    __slots__ = ("id", "env", "num_envs", "peer", "steps", "seconds", "user", "is_evaluation")
    ID_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    NUM_ENVS_FIELD_NUMBER: _ClassVar[int]
    PEER_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    IS_EVALUATION_FIELD_NUMBER: _ClassVar[int]
    id: int
    env: str
    num_envs: int
    peer: str
    steps: int
    seconds: float
    user: str
    is_evaluation: bool
    def __init__(self, id: _Optional[int] = ..., env: _Optional[str] = ..., num_envs: _Optional[int] = ..., peer: _Optional[str] = ..., steps: _Optional[int] = ..., seconds: _Optional[float] = ..., user: _Optional[str] = ..., is_evaluation: bool = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("session_id", "position", "returns_only")
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    RETURNS_ONLY_FIELD_NUMBER: _ClassVar[int]
    session_id: int
    position: int
    returns_only: bool
    def __init__(self, session_id: _Optional[int] = ..., position: _Optional[int] = ..., returns_only: bool = ...) -> None: ...

class Look(_message.Message):
    __slots__ = ("row", "known_scene", "move_camera", "move_perturb", "recenter_camera")
    ROW_FIELD_NUMBER: _ClassVar[int]
    KNOWN_SCENE_FIELD_NUMBER: _ClassVar[int]
    MOVE_CAMERA_FIELD_NUMBER: _ClassVar[int]
    MOVE_PERTURB_FIELD_NUMBER: _ClassVar[int]
    RECENTER_CAMERA_FIELD_NUMBER: _ClassVar[int]
    row: int
    known_scene: int
    move_camera: Operation
    move_perturb: Operation
    recenter_camera: bool
    def __init__(self, row: _Optional[int] = ..., known_scene: _Optional[int] = ..., move_camera: _Optional[_Union[Operation, _Mapping]] = ..., move_perturb: _Optional[_Union[Operation, _Mapping]] = ..., recenter_camera: bool = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ("button", "body", "dx", "dy")
    class Button(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NONE: _ClassVar[Operation.Button]
        LEFT: _ClassVar[Operation.Button]
        RIGHT: _ClassVar[Operation.Button]
        MIDDLE: _ClassVar[Operation.Button]
    NONE: Operation.Button
    LEFT: Operation.Button
    RIGHT: Operation.Button
    MIDDLE: Operation.Button
    BUTTON_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    DX_FIELD_NUMBER: _ClassVar[int]
    DY_FIELD_NUMBER: _ClassVar[int]
    button: Operation.Button
    body: int
    dx: float
    dy: float
    def __init__(self, button: _Optional[_Union[Operation.Button, str]] = ..., body: _Optional[int] = ..., dx: _Optional[float] = ..., dy: _Optional[float] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ("episodes", "scene", "poses", "image", "text", "excuse")
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    SCENE_FIELD_NUMBER: _ClassVar[int]
    POSES_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    EXCUSE_FIELD_NUMBER: _ClassVar[int]
    episodes: _containers.RepeatedCompositeFieldContainer[Episode]
    scene: Scene
    poses: Poses
    image: Image
    text: str
    excuse: str
    def __init__(self, episodes: _Optional[_Iterable[_Union[Episode, _Mapping]]] = ..., scene: _Optional[_Union[Scene, _Mapping]] = ..., poses: _Optional[_Union[Poses, _Mapping]] = ..., image: _Optional[_Union[Image, _Mapping]] = ..., text: _Optional[str] = ..., excuse: _Optional[str] = ...) -> None: ...

class Episode(_message.Message):
    __slots__ = ("env_index", "total_reward")
    ENV_INDEX_FIELD_NUMBER: _ClassVar[int]
    TOTAL_REWARD_FIELD_NUMBER: _ClassVar[int]
    env_index: int
    total_reward: float
    def __init__(self, env_index: _Optional[int] = ..., total_reward: _Optional[float] = ...) -> None: ...

class Scene(_message.Message):
    __slots__ = ("id", "elements", "meshes", "textures")
    ID_FIELD_NUMBER: _ClassVar[int]
    ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    MESHES_FIELD_NUMBER: _ClassVar[int]
    TEXTURES_FIELD_NUMBER: _ClassVar[int]
    id: int
    elements: _containers.RepeatedCompositeFieldContainer[Element]
    meshes: _containers.RepeatedCompositeFieldContainer[Mesh]
    textures: _containers.RepeatedCompositeFieldContainer[Texture]
    def __init__(self, id: _Optional[int] = ..., elements: _Optional[_Iterable[_Union[Element, _Mapping]]] = ..., meshes: _Optional[_Iterable[_Union[Mesh, _Mapping]]] = ..., textures: _Optional[_Iterable[_Union[Texture, _Mapping]]] = ...) -> None: ...

class Element(_message.Message):
    __slots__ = ("name", "type", "size", "color", "body", "mesh", "texture", "texture_scale")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    COLOR_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    MESH_FIELD_NUMBER: _ClassVar[int]
    TEXTURE_FIELD_NUMBER: _ClassVar[int]
    TEXTURE_SCALE_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    size: _containers.RepeatedScalarFieldContainer[float]
    color: _containers.RepeatedScalarFieldContainer[float]
    body: int
    mesh: int
    texture: int
    texture_scale: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., size: _Optional[_Iterable[float]] = ..., color: _Optional[_Iterable[float]] = ..., body: _Optional[int] = ..., mesh: _Optional[int] = ..., texture: _Optional[int] = ..., texture_scale: _Optional[_Iterable[float]] = ...) -> None: ...

class Mesh(_message.Message):
    __slots__ = ("vertices", "faces", "texture_coordinates")
    VERTICES_FIELD_NUMBER: _ClassVar[int]
    FACES_FIELD_NUMBER: _ClassVar[int]
    TEXTURE_COORDINATES_FIELD_NUMBER: _ClassVar[int]
    vertices: bytes
    faces: bytes
    texture_coordinates: bytes
    def __init__(self, vertices: _Optional[bytes] = ..., faces: _Optional[bytes] = ..., texture_coordinates: _Optional[bytes] = ...) -> None: ...

class Texture(_message.Message):
    __slots__ = ("images",)
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    images: _containers.RepeatedCompositeFieldContainer[Image]
    def __init__(self, images: _Optional[_Iterable[_Union[Image, _Mapping]]] = ...) -> None: ...

class Poses(_message.Message):
    __slots__ = ("data", "camera")
    DATA_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    camera: Camera
    def __init__(self, data: _Optional[bytes] = ..., camera: _Optional[_Union[Camera, _Mapping]] = ...) -> None: ...

class Camera(_message.Message):
    __slots__ = ("target", "distance", "azimuth", "elevation", "field_of_view")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    AZIMUTH_FIELD_NUMBER: _ClassVar[int]
    ELEVATION_FIELD_NUMBER: _ClassVar[int]
    FIELD_OF_VIEW_FIELD_NUMBER: _ClassVar[int]
    target: _containers.RepeatedScalarFieldContainer[float]
    distance: float
    azimuth: float
    elevation: float
    field_of_view: float
    def __init__(self, target: _Optional[_Iterable[float]] = ..., distance: _Optional[float] = ..., azimuth: _Optional[float] = ..., elevation: _Optional[float] = ..., field_of_view: _Optional[float] = ...) -> None: ...

class Image(_message.Message):
    __slots__ = ("width", "height", "rgb")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    RGB_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    rgb: bytes
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., rgb: _Optional[bytes] = ...) -> None: ...
