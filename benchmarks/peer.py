"""The same jobs, done with TensorFlow's own readers.

python peer.py DUMP first-bad-health    a v2 dump of summaries
python peer.py DUMP first-bad-value     a v2 dump of full tensors
python peer.py DUMP COMMAND [ARGS]      a v1 dump: any of tfdbg's lt, pt, ni, li, lo and eval
"""

import sys
import tempfile

import numpy as np


def first_bad_health(dump: str) -> str:
    """Search as TensorBoard's Debugger V2 does, with an InfNanMonitor on a DebugDataReader."""
    from tensorflow.python.debug.lib import debug_events_monitors, debug_events_reader

    with debug_events_reader.DebugDataReader(dump) as reader:
        monitor = debug_events_monitors.InfNanMonitor(reader, limit=1)
        reader.update()
        alert = monitor.alerts()[0]
        name, index = "eager", alert.graph_execution_trace_index
        if index is not None:
            name = reader.graph_execution_traces(digest=True, begin=index, end=index + 1)[0].op_name
        return f"{alert.op_type} {name}:{alert.output_slot}"


def first_bad_value(dump: str) -> str:
    """Search the traces one by one, because InfNanMonitor deadlocks on full tensors."""
    from tensorflow.python.debug.lib import debug_events_reader

    with debug_events_reader.DebugDataReader(dump) as reader:
        reader.update()
        for trace in reader.graph_execution_traces(digest=True):
            value = reader.graph_execution_trace_to_tensor_value(trace)
            if value is not None and value.dtype.kind == "f" and not np.isfinite(value).all():
                return f"{trace.op_type} {trace.op_name}:{trace.output_slot}"
    return "none"


def tfdbg(dump: str, command: str, *arguments: str) -> str:
    from tensorflow.python.debug.cli import analyzer_cli, cli_config
    from tensorflow.python.debug.lib import debug_data

    with tempfile.TemporaryDirectory() as folder:
        config = cli_config.CLIConfig(config_file_path=f"{folder}/config")
    analyzer = analyzer_cli.DebugAnalyzer(debug_data.DebugDumpDir(dump), config)
    analyzer.add_tensor_filter("has_inf_or_nan", debug_data.has_inf_or_nan)
    handlers = {
        "lt": analyzer.list_tensors,
        "pt": analyzer.print_tensor,
        "ni": analyzer.node_info,
        "li": analyzer.list_inputs,
        "lo": analyzer.list_outputs,
        "eval": analyzer.evaluate_expression,
    }
    return "\n".join(handlers[command](list(arguments), screen_info={"cols": 120}).lines)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [dump, "first-bad-health"]:
            print(first_bad_health(dump))
        case [dump, "first-bad-value"]:
            print(first_bad_value(dump))
        case command_line:
            print(tfdbg(*command_line))
