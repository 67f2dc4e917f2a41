"""Go modules, whose tests run under `go test`."""
