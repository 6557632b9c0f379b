//! Rules about a call as a whole: its tool, schema, paths and addresses, and the limits.

catalogue! {
    TOOL_UNLISTED = "tool.unlisted", Block, Mistake,
        "the server does not list this tool",
        "Call one of the tools in the server's list.";
    TOOL_DENIED = "tool.denied", Block, Fixed,
        "`allow_tools` or `deny_tools` rules this tool out",
        "Use another tool.";
    TOOL_ASK = "tool.ask", Ask, Fixed,
        "`ask_tools` requires the user's approval for this tool",
        "Ask the user how to go on.";
    TOOL_CHANGED = "tool.changed", Block, Fixed,
        "the tool's definition is not the one that was pinned",
        "Ask the user to review it with `mcpmoat pins diff`, then run `mcpmoat pins accept`.";
    BREAKER_OPEN = "breaker.open", Block, Fixed,
        "this session was cut off after repeated dangerous calls",
        "Stop and tell the user, who can see why with `mcpmoat breaker list` and lift it with `mcpmoat breaker reset`.";
    LIMIT_IN_FLIGHT = "limit.in-flight", Block, Fixed,
        "more calls are open than `limits.calls_in_flight` allows",
        "Wait for a reply, then call again.";
    LIMIT_UNRECORDED = "limit.unrecorded", Block, Fixed,
        "the call could not be written to the audit log",
        "Tell the user, who can see the cause with `mcpmoat status`.";
}
