#!/bin/sh
# Usage: throw.sh WORLD GRAVITY AIR_DENSITY. Reads ball.txt, and writes WORLD.result.
set -e
PATH=/usr/bin:/bin
echo "Throwing on $1"
awk -v world="$1" -v g="$2" -v air="$3" '
    { ball[$1] = $2 }
    END {
        pi = atan2(0, -1); dt = 0.002
        k = 0.5 * air * ball["drag"] * pi * ball["radius"] ^ 2 / ball["mass"]
        for (angle = 10; angle <= 60; angle++) {
            x = y = 0
            vx = ball["speed"] * cos(angle * pi / 180); vy = ball["speed"] * sin(angle * pi / 180)
            while (y >= 0) {
                v = sqrt(vx * vx + vy * vy)
                vx -= k * v * vx * dt; vy -= (g + k * v * vy) * dt
                x += vx * dt; y += vy * dt
            }
            if (x > furthest) { furthest = x; best = angle }
        }
        printf "%-6s %7.1f m at %d degrees\n", world, furthest, best
    }' ball.txt > "$1.result"
