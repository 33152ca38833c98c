import itertools
import os
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from joblib import Parallel, delayed

import jupyter_condor as jc
from jupyter_condor.paths import home_root
from support import eventually


def test_a_grid_search_runs_unchanged_in_jobs(pool):
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    def scores(model, X, y):
        return {"right": model.score(X, y), "in_job": "_CONDOR_JOB_AD" in os.environ}

    def search():
        grid = GridSearchCV(SVC(), {"C": [0.01, 1, 100]}, scoring=scores, refit="right")
        return grid.fit(*load_iris(return_X_y=True)).cv_results_

    with joblib.parallel_config(backend="condor", max_running=1):
        there = search()
    here = search()
    assert list(there["mean_test_right"]) == list(here["mean_test_right"])
    assert (set(there["mean_test_in_job"]), set(here["mean_test_in_job"])) == ({1}, {0})


def test_all_calls_are_handed_over_at_once_and_what_they_share_is_sent_once(pool):
    class Model:
        weights = None

        def predict(self, table, pair, *, fn):
            while not os.path.exists("gate"):
                time.sleep(0.05)
            return self.weights[0] + table[0] + pair[0]["inner"][0] + pair[1] + fn

    model, size, taken = Model(), 1 << 20, []
    model.weights, table, inner = (np.full(size // 8, n, float) for n in (1, 10, 100))

    def calls():
        for n in range(40):
            taken.append(n)
            yield delayed(model.predict)(table, ({"inner": inner}, n), fn=1000)

    with joblib.parallel_config(backend="condor", pool=pool):
        results = Parallel(return_as="generator")(calls())
        assert len(taken) == 40
        eventually(pool.jobs)
        stored = {p.stat().st_ino: p.stat().st_size for p in home_root().glob("runs/**/*")}
        Path("gate").touch()
        assert list(results) == [1111 + n for n in range(40)]
    assert 3 * size < sum(stored.values()) < 10 * size


@pytest.mark.slow
def test_an_error_is_raised_as_it_is_and_ends_the_other_calls(pool):
    def work(n):
        return 1 // n and time.sleep(600)

    with joblib.parallel_config(backend="condor", pool=pool, chunksize=1):
        with pytest.raises(ZeroDivisionError):
            Parallel()(delayed(work)(n) for n in (0, 1))
        eventually(lambda: not pool.jobs())
        with pytest.raises(jc.InvalidInput, match="cannot be sent"):
            Parallel()(delayed(id)(threading.Lock()) for _ in range(2))
        endless = (delayed(abs)(-n) for n in itertools.count())
        results = Parallel(n_jobs=2, return_as="generator", batch_size=7)(endless)
        assert list(itertools.islice(results, 3)) == [0, 1, 2]
        with pytest.warns(UserWarning, match="cancelled|not used"):
            results.close()
    eventually(lambda: not pool.jobs())


def test_wrong_options_are_refused_at_the_start_of_the_block(pool):
    with pytest.raises(jc.InvalidInput, match="request_memory"):
        joblib.parallel_config(backend="condor", memory="2GB")
    with joblib.parallel_config(backend="condor", max_running=1):
        assert (joblib.effective_n_jobs(None), joblib.effective_n_jobs(5)) == (2, 5)
        with pytest.raises(jc.InvalidInput, match="n_jobs"):
            Parallel(n_jobs=0)([])
