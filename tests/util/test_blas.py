import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from lumberyard.encoding import basis


def fewest_threads():
    return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_a_basis_is_fitted_on_one_thread_and_the_users_setting_comes_back(monkeypatch, random):
    seen = []
    qr = np.linalg.qr
    monkeypatch.setattr(np.linalg, "qr", lambda matrix: seen.append(fewest_threads()) or qr(matrix))
    with threadpool_limits(2, "blas"):
        basis.fit_basis(random.standard_normal((100, 64)), "fitted", 2)
        assert (set(seen), fewest_threads()) == ({1}, 2)
