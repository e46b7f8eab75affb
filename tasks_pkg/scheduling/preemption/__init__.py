"""Decides which preemptible jobs are stopped for a waiting one. These are pure functions.

The rules are:

- A job yields to one whose owner has a smaller share, or to any other owner's if it is beyond its
  own owner's quota. Nothing yields to a job that would be beyond its owner's quota.
- A preemptible job must leave the shares more even than they were, unless its owner holds nothing
  and has no preempted job waiting. So two owners never take the same room from each other in turn.
- A job first runs for the pool's minimum run time, which doubles each time that it is preempted.
- As few jobs are stopped as make room, and none if there is room already or will be.
- What is set aside for an overdue job stays so, unless the jobs that would have to yield keep that
  job from starting anyway. Then using it is better than stopping one of them.
- Those beyond a quota go first, then those of the largest share, and then the newest.
"""
