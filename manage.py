#!/usr/bin/env python
from agentflow.ops.cli import main

if __name__ == "__main__":
    main()
