"""The fields of TensorFlow's protocol buffers that we read.

They live in a pool of their own, so that TensorFlow can be imported in the same process.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tfdbg_cli.model.errors import DamageError

Message = Any

# A field is "NUMBER NAME TYPE". After the type, * means repeated, and ? that presence is tracked.
_MESSAGES = {
    "Shape": "2 dim Dim*, 3 unknown_rank bool",
    "Dim": "1 size int64",
    "Tensor": """1 dtype int32, 2 shape Shape, 4 content bytes, 5 floats float*, 6 doubles double*,
        7 ints int32*, 8 strings bytes*, 9 complex64s float*, 10 int64s int64*, 11 bools bool*,
        12 complex128s double*, 13 halves int32*, 14 resources Resource*, 15 variants Variant*,
        16 uint32s uint32*, 17 uint64s uint64*, 18 float8s bytes""",
    "Variant": "1 type_name string, 2 metadata bytes, 3 tensors Tensor*",
    "Resource": "1 device string, 2 container string, 3 name string",
    # Session dumps and Tensor Tracer
    "Event": "1 wall_time double, 2 step int64, 4 graph_def bytes, 5 summary Summary, 6 log Log",
    # A narrower view of an Event, which copies less.
    "TensorEvent": "5 summary TensorSummary",
    "TensorSummary": "1 value NamedTensor",
    "NamedTensor": "7 node_name string, 8 tensor bytes",
    "TensorEvents": "5 summary TensorSummaries",  # The same, for `merging`.
    "TensorSummaries": "1 value NamedTensors",
    "NamedTensors": "7 node_name string*, 8 tensor bytes*",
    "Log": "2 message string",
    "Summary": "1 values SummaryValue*",
    "SummaryValue": "1 tag string, 7 node_name string, 8 tensor Tensor, 9 metadata SummaryMetadata",
    "SummaryMetadata": "1 plugin PluginData",
    "PluginData": "1 name string, 2 content bytes",
    "GraphDef": "1 nodes Node*",
    "Node": """1 name string, 2 op string, 3 inputs string*, 4 device string, 5 attributes bytes*,
        6 origin NodeOrigin""",
    "UnparsedGraph": "1 nodes bytes*",
    "Nodes": "1 name string*, 2 op string*, 3 inputs string*",  # For `merging`.
    "NodeOrigin": "1 node_names string*, 2 function_names string*",
    "Attribute": "1 name string, 2 value AttributeValue",
    "AttributeValue": """1 list AttributeList, 2 text bytes?, 3 int int64?, 4 float float?,
        5 bool bool?, 6 type int32?, 7 shape Shape, 8 tensor Tensor, 10 function FunctionName""",
    "AttributeList": """2 text bytes*, 3 int int64*, 4 float float*, 5 bool bool*, 6 type int32*,
        7 shape Shape*, 8 tensor Tensor*, 9 function FunctionName*""",
    "FunctionName": "1 name string",
    # The gRPC service. Nested messages that are only passed on or compared stay bytes.
    "EventReply": "1 changes GateChange*",
    "GateChange": "1 state int32, 2 node string, 3 slot int32, 4 debug_op string",
    "Tracebacks": "5 ops OpLog",
    "OpLog": "1 entries OpLogEntry*, 2 words Word*",
    "OpLogEntry": "1 name string, 4 code bytes",
    "Word": "1 id int64, 2 text string",
    "Code": "1 places CodePlace*",
    "CodePlace": "2 line int32, 6 file int64, 7 function int64",
    "SentFiles": "1 files bytes*",
    "SentFile": "2 path string, 5 lines bytes*",
    "TracerReport": "1 config TracerConfig, 2 graph GraphDef, 3 tensors TracerEntry*",
    "TracerConfig": "2 device string, 3 mode string, 9 signatures string*",
    "TracerEntry": "1 name string, 2 tensor TracedTensor",
    "TracedTensor": "2 cache_index int32, 4 is_traced bool, 5 explanation string",
    # enable_dump_debug_info
    "DebugEvent": """1 wall_time double, 3 metadata Metadata, 4 source SourceFile,
        6 frame StackFrame, 9 execution Execution, 10 trace Trace""",
    "Metadata": "1 version string, 2 file_version string, 3 run_id string",
    "SourceFile": "1 path string, 2 host string, 3 lines bytes*",
    "StackFrame": "1 id string, 2 place FileLine",
    "FileLine": "1 file int32, 2 line int32, 4 function string",
    "DebuggedGraph": "1 id string, 2 name string, 6 outer_id string",
    "Device": "1 name string, 2 id int32",
    "Execution": """1 type string, 2 output_count int32, 3 graph_id string, 4 input_ids int64*,
        5 output_ids int64*, 6 mode int32, 7 tensors Tensor*, 8 location bytes,
        9 device_ids int32*""",
    "Trace": "4 mode int32, 5 tensor Tensor",
    # Views of a DebugEvent for `merging`.
    "GraphEvents": "7 op OpCreations, 8 graph bytes*, 12 device bytes*",
    "OpCreations": """1 type string*, 2 name string*, 4 graph_id string*, 6 inputs string*,
        7 output_count int32*, 8 location bytes*""",
    "TraceEvents": "10 trace Traces",
    "Traces": "1 graph_id string*, 2 op string*, 3 slot int32*, 6 device string*",
    "Location": "2 frame_ids string*",
}


def parse(name: str, data: bytes | memoryview) -> Message:
    try:
        return _classes()[name].FromString(data)
    except DecodeError as error:
        raise DamageError(f"not a valid {name} message") from error


def serialize(name: str, /, **fields: Any) -> bytes:
    return bytes(_classes()[name](**fields).SerializeToString())


@cache
def _classes() -> dict[str, Any]:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="tfdbg.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, declared in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            kind = declared.rstrip("*?")
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
            if declared.endswith("*"):
                field.label = field_type.LABEL_REPEATED
            elif declared.endswith("?"):
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"has_{field_name}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {n: message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in _MESSAGES}
