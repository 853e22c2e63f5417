"""MLflow's own client, with a store of files, in a network namespace that has only loopback."""

import pytest

from tests.listen.scripts import rehearse

pytestmark = pytest.mark.slow

STORE = {"MLFLOW_TRACKING_URI": "mlruns", "MLFLOW_ALLOW_FILE_STORE": "true"}


def test_each_way_of_logging_counts_once_and_reaches_mlflow_too(own):
    code = """
        import mlflow
        from mlflow.entities import Metric

        client = mlflow.MlflowClient()
        with mlflow.start_run() as run:
            run_id = run.info.run_id
            mlflow.log_metric("loss", 9, step=10)
            mlflow.log_metrics({"loss": 8, "accuracy": 0.5}, 20)
            client.log_metric(run_id, "loss", 7, step=30)
            client.log_batch(run_id, [Metric("loss", 6, 0, 40), Metric("loss", 5, 0, 50)])
            assert len(client.get_metric_history(run_id, "loss")) == 5
        """
    seen = rehearse(own, code, listen="mlflow", env=STORE)
    assert (seen["outcome"], seen["warnings"]) == ("completed", [])
    assert (seen["numbers"], seen["scores"]) == ([10, 20, 30, 40, 50], {"loss": 5})


def test_a_function_that_gives_no_steps_is_counted_and_stopped(own):
    code = """
        import mlflow

        def train(config):
            while True:
                mlflow.log_metric("loss", 1)
        """
    seen = rehearse(own, code, "--steps 3", listen="mlflow", env=STORE, command=None, run="train.py:train")
    assert (seen["outcome"], seen["numbers"]) == ("stopped", [1, 2, 3])
