"""The UI as the CLI's child: python -m reeve.tui DESCRIPTOR START"""

import socket
import sys

import msgspec

try:
    from reeve.tui.app import ReeveApp
    from reeve.tui.channel import Channel
    from reeve.tui.link import Start

    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    app = ReeveApp(Channel(channel), msgspec.json.decode(sys.argv[2], type=Start))
    app.run()
    sys.exit(app.return_code)
except KeyboardInterrupt:  # before the UI has taken the keyboard
    pass
