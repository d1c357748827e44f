# Databricks notebook source
"""Tells the other tasks their period: the one asked for, or else the day before the run."""

from datetime import date, timedelta

from databricks.sdk.runtime import dbutils

yesterday = date.fromisoformat(dbutils.widgets.get("today")) - timedelta(days=1)
dbutils.jobs.taskValues.set("period", dbutils.widgets.get("period") or yesterday.isoformat())
