from alkit.learners.heads import Heads as KernelRidge
