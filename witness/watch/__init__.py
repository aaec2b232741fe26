"""Internal. Reading the logs' entries under the heads that we accepted, and reporting those that are watched."""
