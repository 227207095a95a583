"""Action tubes: flow, proposals, networks, linking, masks and metrics."""
