from .blocks import by_rows as by_rows, precise as precise
from .coverage import greedy_coverage as greedy_coverage, herding as herding, herding_in_parts as herding_in_parts
from .gradients import residuals as residuals
from .mixture import upper_posterior as upper_posterior
from .neighbours import (
    group_sums as group_sums,
    highest_similarity as highest_similarity,
    kmeans as kmeans,
    most_similar as most_similar,
    nearest_centres as nearest_centres,
    nearest_neighbours as nearest_neighbours,
)
from .ranking import (
    filled as filled,
    min_max as min_max,
    rank_in_group as rank_in_group,
    ranked as ranked,
    shuffled as shuffled,
    top as top,
)
from .seeding import kmeans_pp as kmeans_pp
