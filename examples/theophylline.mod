$PROBLEM Theophylline, one oral dose
; The model of theophylline.toml, where the data's credit is, as a control stream.
$INPUT ID TIME AMT DV EVID WT
$DATA theophylline.csv IGNORE=@
$SUBROUTINES ADVAN2 TRANS2

$PK
KA = THETA(1) * EXP(ETA(1))
CL = THETA(2) * EXP(ETA(2))
V  = THETA(3) * EXP(ETA(3))
S2 = V

$ERROR
Y = F + EPS(1)

$THETA (0, 1.5)  ; TVKA
$THETA (0, 2.7)  ; TVCL
$THETA (0, 31.5) ; TVV
$OMEGA 0.6       ; IIV KA
$OMEGA 0.3       ; IIV CL
$OMEGA 0.1       ; IIV V
$SIGMA 0.5       ; ADDITIVE

$ESTIMATION METHOD=1 INTERACTION
$COVARIANCE
