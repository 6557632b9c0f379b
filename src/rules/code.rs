//! Rules about code in an argument.

catalogue! {
    PYTHON_PROCESS = "python.process", Block, Strike,
        "starts or signals a process",
        "Do the work in Python itself, or use a tool that is meant for running commands.";
}
