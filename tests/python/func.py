"""C++'s transforms, with the signatures of torch.func's, for functions of tensors."""

from aleator import _C


def _listed(f):
    def listed(tensors):
        result = f(*tensors)
        return result if isinstance(result, tuple) else (result,)

    return listed


def _one_or_all(results):
    return results[0] if len(results) == 1 else tuple(results)


def vmap(f, in_dims=(), out_dims=0):
    return lambda *args: _one_or_all(_C.run_vmap(_listed(f), args, in_dims, out_dims))


def grad(f, argnums=(0,)):
    return lambda *args: _one_or_all(_C.run_jacobian(_listed(f), args, argnums, True))


def jacrev(f, argnums=(0,)):
    return lambda *args: _one_or_all(_C.run_jacobian(_listed(f), args, argnums, False))


def hessian(f):
    return jacrev(jacrev(f))
