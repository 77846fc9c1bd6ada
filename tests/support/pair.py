"""A cloud with two controllers."""

from controller.lab import pair


class Pair(pair.Pair):
    def __init__(self, cloud):
        super().__init__(cloud.lab)
        self.cloud, self._own_api = cloud, cloud.api
        self.settle()

    def settle(self):
        super().settle()
        self.use(self.leader)
        self.cloud.converge()

    def use(self, controller):
        """Send the test's requests to this controller."""
        self.cloud.api = self.lab.api = self.apis[controller]
        return self.cloud.api

    def restore(self):
        self.cloud.restore()
        self.settle()
        self.cloud.api = self.lab.api = self._own_api
        self.close()
