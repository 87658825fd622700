#!/bin/sh
echo hello from format 2
