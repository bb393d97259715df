"""Runs on a node: an HTTP proxy with a password, and /srv/lab behind it. Usage: proxy.py FOLDER USER:PASSWORD

The host mirror.test has no address. Its servers listen on Unix sockets in FOLDER, where the proxy leads its clients.
The same files are at http://localhost:8080, to which the proxy leads nobody. FOLDER/log has what the proxy passed on.
FOLDER/fault can hold "down PATTERN" or "cut PATTERN": such paths get status 503, or only half of their file.
"""

import base64
import contextlib
import http.server
import pathlib
import re
import socket
import socketserver
import ssl
import sys
import threading
import urllib.parse

FOLDER, LOGIN = sys.argv[1:]


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, *arguments):
        super().__init__(*arguments, directory="/srv/lab")

    def has_fault(self, kind):
        file = pathlib.Path(FOLDER, "fault")
        words = file.read_text().split() if file.exists() else []
        return words[:1] == [kind] and re.search(words[1], self.path)

    def send_head(self):
        return self.send_error(503) if self.has_fault("down") else super().send_head()

    def copyfile(self, source, outputfile):
        data = source.read()
        if self.has_fault("cut"):
            data, self.close_connection = data[: len(data) // 2], True
        outputfile.write(data)

    def log_message(self, *_arguments):
        pass


class Proxy(Files):
    protocol_version = "HTTP/1.0"

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if self.admits(url.netloc == "mirror.test"):
            self.relay("http", f"{self.command} {url.path} HTTP/1.0\r\n\r\n".encode())

    do_HEAD = do_GET

    def do_CONNECT(self):
        if self.admits(self.path == "mirror.test:443"):
            self.send_response(200)
            self.end_headers()
            self.relay("https", b"")

    def admits(self, known):
        if self.headers["Proxy-Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            # libcurl sends its login only once it is asked.
            self.send_response(407)
            self.send_header("Proxy-Authenticate", 'Basic realm="lab"')
            self.send_header("Content-Length", "0")
            self.send_header("Connection", "close")
            return self.end_headers()
        if not known:
            return self.send_error(502)
        with open(f"{FOLDER}/log", "a") as log:
            print(self.command, self.path, file=log)
        return True

    def relay(self, server, start):
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(f"{FOLDER}/{server}")
            upstream.sendall(start)
            threading.Thread(target=copy, args=(self.connection, upstream), daemon=True).start()
            copy(upstream, self.connection)


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


plain, secure = (socketserver.ThreadingUnixStreamServer(f"{FOLDER}/{name}", Files) for name in ("http", "https"))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(f"{FOLDER}/server.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
for each in (plain, secure, socketserver.ThreadingTCPServer(("127.0.0.1", 8080), Files)):
    threading.Thread(target=each.serve_forever, daemon=True).start()
socketserver.ThreadingTCPServer(("127.0.0.1", 3128), Proxy).serve_forever()
