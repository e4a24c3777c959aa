@echo off
rem What ./run does, on Windows: runs a command in this checkout's own environment, which it creates or updates first.
setlocal
if "%~1"=="" echo usage: .\run COMMAND [ARGUMENT...], such as .\run lumberyard demo 1>&2& exit /b 2
set "venv=%~dp0.venv"
set "extras=plot,serve"
if "%~1"=="pytest" set "extras=test-anywhere"
if "%~1"=="ruff" set "extras=lint,serve"
if "%~1"=="mypy" set "extras=lint,serve"
if not defined PYTHON set "PYTHON=python"

fc /b "%~dp0pyproject.toml" "%venv%\installed-%extras%" >nul 2>&1
if not errorlevel 1 if exist "%venv%\installed-%extras%" goto run
echo Installing Lumberyard with its '%extras%' extra into "%venv%" 1>&2
if not exist "%venv%\Scripts\pip.exe" "%PYTHON%" -m venv "%venv%"
"%venv%\Scripts\python.exe" -m pip install --quiet --disable-pip-version-check --editable "%~dp0.[%extras%]" 1>&2
if errorlevel 1 exit /b 1
copy /y "%~dp0pyproject.toml" "%venv%\installed-%extras%" >nul

:run
set "PATH=%venv%\Scripts;%PATH%"
%*
exit /b %errorlevel%
