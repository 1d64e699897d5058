"""A project on real PostgreSQL and Temporal, whose servers and workers are real processes."""

from support.obedient_server import Obedient
from support.served import served, started


class Machines(Obedient):
    def __init__(self, folder, postgres, temporal):
        super().__init__(folder)
        self.env |= {"WIREWORK_STORE": postgres.new_database(), "WIREWORK_TEMPORAL": temporal.address}
        self.processes = []

    def __exit__(self, *failure):
        logs = "\n".join(process.stderr for process in self.processes)
        print(logs)
        super().__exit__(*failure)
        assert "Traceback" not in logs

    def server(self, *arguments):
        return self._keep(served(self, *arguments))

    def worker(self, *arguments, is_awaited=True):
        worker = self._keep(started(self, "worker", *arguments))
        if is_awaited:
            worker.expect("Taking runs")
        return worker

    def _keep(self, starting):
        self.processes.append(self._cleanup.enter_context(starting))
        return self.processes[-1]
