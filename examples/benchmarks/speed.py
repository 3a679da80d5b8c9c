"""Every speed and memory figure of single runs, beside the peers. Run it on an idle machine."""

import against_peers
import scaling
from measure import hardware

if __name__ == "__main__":
    print(hardware())
    against_peers.main()
    scaling.main()
