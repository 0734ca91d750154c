from plurule_spark.models.backends.base import Model
from plurule_spark.schema.responses import Response


class LastLabelModel(Model):
    """Always chooses the last label. It is its own runner, as it has nothing to load."""

    runs_in_process = True
    can_constrain = True

    def key_parts(self):
        return []

    def load(self, media, gpus, budget):
        return self

    def respond(self, requests, on_response):
        for key, request in requests.items():
            on_response(Response(key, "stop", label=request.labels[-1]))

    def close(self):
        pass
