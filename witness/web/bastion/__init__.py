"""The back end of a bastion (c2sp.org/https-bastion): we dial out, and are then the HTTP/2 server.

dialling  stays connected to each bastion, and reports one that is down
tls       our certificate, and the check of theirs
session   one connection's HTTP/2
stream    one request, which our own server gets as it would any caller's
"""
