"""The values of metrics over time: how they are collected, packed and thinned out."""
