"""The back end of a bastion (c2sp.org/https-bastion): we dial out, and are then the HTTP/2 server.

- `dialling` says which bastions to be connected to.
- `link` stays connected to one, and reports when it is down. `tls` has our certificate, and checks theirs.
- `session` is one connection's HTTP/2.
- `stream` is one request, which our own server gets as it would any caller's.
"""
